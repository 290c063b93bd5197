/**
 * The etcd that a distribution runs. k3s has no etcdctl and no JSON gateway, and many an sshd forwards no port. So
 * curl makes the gRPC calls on the machine, and etcd's keys never leave it.
 */
import { createHash } from 'node:crypto';
import type { DescMethod } from '@bufbuild/protobuf';
import { isCallFailure, messageOf, Outage } from '../../../model/basics/errors.js';
import type { EtcdMember, Machine } from '../../../model/machine/machine.js';
import type { Call, Etcd } from '../driver.js';
import { Cluster, Maintenance, SnapshotResponseSchema } from '../protos/generated/etcd_pb.js';
import { decode, encode, pathOf, type RequestOf } from '../protos/grpc.js';
import { asInstalled } from './distributions.js';
import { ending, type Hosts } from './hosts.js';

const FRAME_HEAD = 5;
const HASH_BYTES = 32;

export const FIND_ETCD = `url=\n${asInstalled(({ etcd }) => etcd)}\nurl=\${url%%,*}`;

function calling<M extends DescMethod>(method: M, request: RequestOf<M>, patience: string): string {
  const body = encode<M['input']>(method.input, request);
  const frame = Buffer.concat([Buffer.alloc(FRAME_HEAD), body]);
  frame.writeUInt32BE(body.length, 1);
  return `${FIND_ETCD}
[ -n "$url" ] || fail 'It runs no etcd'
said=$(mktemp) || exit
printf %s ${frame.toString('base64')} | base64 -d |
  curl -q --silent --show-error --http2 --noproxy '*' ${patience} --cacert "$ca" --cert "$cert" --key "$key" \\
    -H 'content-type: application/grpc' -H 'te: trailers' --data-binary @- --dump-header "$said" \\
    --stderr "$said.error" "$url${pathOf(method)}" | base64 -w 65536 | sed 's/^/body=/'
echo
cat "$said" "$said.error" | tr -d '\\r' | grep -E '^(grpc-(status|message)|curl):' | sed 's/: */=/'
rm -f "$said" "$said.error"`;
}

export function etcdOver(hosts: Hosts): Etcd {
  async function call<M extends DescMethod>(machine: Machine, method: M, request: RequestOf<M>, { signal }: Call) {
    const answer = await hosts.ask(machine, calling(method, request, '--max-time 8'), signal);
    if (answer.get('grpc-status') !== '0') {
      const why = ending([answer.get('grpc-message') || answer.get('curl') || 'it gave no status']);
      throw new Outage(`etcd on ${machine.name} failed ${method.name}: ${why}`);
    }
    const bytes = Buffer.from(answer.all('body').join(''), 'base64');
    return decode<M['output']>(method.output, bytes.subarray(FRAME_HEAD), `etcd on ${machine.name}`);
  }
  const statusOf = (machine: Machine, options: Call) => call(machine, Maintenance.method.status, {}, options);
  const listOn = (machine: Machine, options: Call) => call(machine, Cluster.method.memberList, {}, options);

  async function remove(id: bigint, through: Machine, options: Call): Promise<void> {
    await call(through, Cluster.method.memberRemove, { id }, options).catch((error) => {
      if (!/member not found/.test(messageOf(error))) throw error;
    });
  }

  return {
    async members(peers, options) {
      const outcomes = await Promise.allSettled(
        peers.map(async (peer) => ({ peer, ...(await statusOf(peer, options)) })),
      );
      options.signal.throwIfAborted();
      const failures = outcomes.flatMap((outcome) => (outcome.status === 'rejected' ? [outcome.reason] : []));
      const bug = failures.find((error) => !isCallFailure(error));
      if (bug) throw bug;
      const heard = outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? [outcome.value] : []));
      // The leader's list is the only one that cannot be behind.
      const leaders = heard.filter(({ leader, header }) => leader === header?.memberId);
      if (new Set(leaders.map(({ header }) => header?.clusterId)).size > 1) {
        throw new Outage(`${leaders.map(({ peer }) => peer.name).join(' and ')} lead separate etcd clusters`);
      }
      const [source] = [...leaders, ...heard.filter(({ leader }) => leader !== 0n), ...heard];
      if (!source)
        throw new Outage(`no control-plane machine can ask etcd. ${messageOf(failures[0] ?? 'There is none')}`);

      return (await listOn(source.peer, options)).members.map(({ id, name, peerUrls, isLearner }): EtcdMember => {
        const own = heard.find(
          ({ header }) => header?.memberId === id && header.clusterId === source.header?.clusterId,
        );
        return {
          id: id.toString(16),
          // k3s adds a suffix to the Node's name.
          name: own?.peer.name ?? name.replace(/-[0-9a-f]{8}$/, ''),
          addresses: peerUrls.map((url) => URL.parse(url)?.hostname.replace(/^\[|\]$/g, '') ?? url),
          learner: isLearner,
          healthy: own !== undefined && own.leader !== 0n && own.errors.length === 0,
          leader: id === source.leader,
        };
      });
    },

    async *snapshot([peer], { signal }) {
      if (!peer) throw new Outage('no machine can give a snapshot of etcd');
      const script = calling(Maintenance.method.snapshot, {}, '--connect-timeout 8 --speed-limit 1 --speed-time 60');
      const hash = createHash('sha256');
      let [pending, tail, said] = [Buffer.alloc(0), Buffer.alloc(0), ''];
      for await (const line of hosts.stream(peer, script, signal)) {
        if (!line.startsWith('body=')) said = line;
        else pending = Buffer.concat([pending, Buffer.from(line.slice('body='.length), 'base64')]);
        while (pending.length >= FRAME_HEAD && pending.length >= FRAME_HEAD + pending.readUInt32BE(1)) {
          const end = FRAME_HEAD + pending.readUInt32BE(1);
          const { blob } = decode(SnapshotResponseSchema, pending.subarray(FRAME_HEAD, end), `etcd on ${peer.name}`);
          pending = pending.subarray(end);
          const unhashed = Buffer.concat([tail, blob]);
          hash.update(unhashed.subarray(0, -HASH_BYTES));
          tail = unhashed.subarray(-HASH_BYTES);
          yield blob;
        }
      }
      // etcd ends a snapshot with its hash.
      if (!hash.digest().equals(tail))
        throw new Outage(`the snapshot of etcd from ${peer.name} broke off: ${ending([said])}`);
    },

    async handOver(machine, options) {
      const [{ header, leader }, { members }] = [await statusOf(machine, options), await listOn(machine, options)];
      const heir = members.find(({ id, isLearner }) => id !== leader && !isLearner);
      if (leader !== header?.memberId || !heir) return;
      await call(machine, Maintenance.method.moveLeader, { targetId: heir.id }, options);
    },

    async leave(machine, options) {
      // First, since a peer removes the member if anything after this fails.
      await hosts.ask(
        machine,
        asInstalled(({ beforeLeaving }) => beforeLeaving),
        options.signal,
      );
      const { header } = await statusOf(machine, options);
      if (header) await remove(header.memberId, machine, options);
    },

    remove: (memberId, survivor, options) => remove(BigInt(`0x${memberId}`), survivor, options),
  };
}
