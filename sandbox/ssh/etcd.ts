import { join } from 'node:path';
import pLimit from 'p-limit';
import { Child } from '../../adapters/programs/child.js';
import { findPrograms } from '../../adapters/programs/find.js';
import { SECOND } from '../../model/basics/duration.js';
import type { Root } from '../linux/root.js';
import { Authority } from '../talos/certificates.js';
import { until } from '../until.js';
import type { Layout } from './layouts.js';

/** Plain HTTP, for the sandbox alone. */
const sideDoor = ({ machine }: Root): string => `http://${machine.address}:2381`;
const peerUrl = ({ machine }: Root): string => `http://${machine.address}:2380`;

interface Listed {
  ID: string;
  name?: string;
  peerURLs: string[];
}

/** A real etcd member on each control-plane machine. Kubernetes itself stores elsewhere. */
export class RealEtcd {
  readonly #authority = Authority.create();
  readonly #processes = new Map<Root, Child>();
  readonly #oneAtATime = pLimit(1);

  constructor(
    private readonly dir: string,
    private readonly layout: Layout,
  ) {}

  async members(): Promise<Listed[]> {
    return (await this.#ask<{ members: Listed[] }>('list', {})).members;
  }

  runs({ peerURLs }: Listed): boolean {
    return [...this.#processes].some(([root, child]) => child.running && peerURLs.includes(peerUrl(root)));
  }

  /** Like kubeadm and k3s, it takes up a member that an earlier attempt has added. */
  async add(root: Root): Promise<Listed[]> {
    const listed = await this.members();
    if (listed.some(({ peerURLs }) => peerURLs.includes(peerUrl(root)))) return listed;
    return (await this.#ask<{ members: Listed[] }>('add', { peerURLs: [peerUrl(root)] })).members;
  }

  /** Adds a member and starts it, as a distribution does for a machine that joins the control plane. */
  join(root: Root): Promise<void> {
    return this.#oneAtATime(async () => {
      const authority = await this.#authority;
      const [server, client] = [
        await authority.server('etcd', [root.machine.address]),
        await authority.client('client'),
      ];
      const { ca, cert, key } = this.layout.etcd;
      const files = {
        [ca]: authority.cert,
        [cert]: client.cert,
        [key]: client.key,
        '/etcd.crt': server.cert,
        '/etcd.key': server.key,
      };
      for (const [file, text] of Object.entries(files)) root.write(file, text);
      this.layout.describeEtcd(root, `https://${root.machine.address}:2379`);

      const name = this.layout.memberName(root.machine.name);
      const founds = this.#processes.size === 0;
      const members = founds ? [{ peerURLs: [peerUrl(root)], name }] : await this.add(root);
      const all = members.map((member) => `${member.name ?? name}=${member.peerURLs[0]}`);
      await this.start(root, [`--initial-cluster=${all}`, `--initial-cluster-state=${founds ? 'new' : 'existing'}`]);
      await until('etcd to take it in', async () => {
        const listed = await this.members().catch(() => []);
        return listed.some((member) => member.name === name);
      });
    });
  }

  async start(root: Root, flags: string[] = []): Promise<void> {
    const { etcd } = await findPrograms(['etcd']);
    if (this.#processes.get(root)?.running) return;
    const clients = `https://${root.machine.address}:2379`;
    const args = [
      `--name=${this.layout.memberName(root.machine.name)}`,
      `--data-dir=${root.path(this.layout.etcd.data)}`,
      ...[`--listen-client-urls=${clients},${sideDoor(root)}`, `--advertise-client-urls=${clients}`],
      ...[`--listen-peer-urls=${peerUrl(root)}`, `--initial-advertise-peer-urls=${peerUrl(root)}`],
      ...[`--cert-file=${root.path('/etcd.crt')}`, `--key-file=${root.path('/etcd.key')}`],
      ...[`--trusted-ca-file=${root.path(this.layout.etcd.ca)}`, '--client-cert-auth'],
      ...['--strict-reconfig-check=false', '--unsafe-no-fsync', '--pre-vote', ...flags],
    ];
    const env: Record<string, string> = process.arch === 'arm64' ? { ETCD_UNSUPPORTED_ARCH: 'arm64' } : {};
    this.#processes.set(root, new Child(etcd, args, { logFile: join(this.dir, `etcd-${root.machine.name}.log`), env }));
  }

  async stop(root: Root): Promise<void> {
    await this.#processes.get(root)?.kill();
  }

  async forget(root: Root): Promise<void> {
    await this.stop(root);
    this.#processes.delete(root);
  }

  async #ask<T>(verb: string, body: object): Promise<T> {
    const [root] = [...this.#processes].find(([, child]) => child.running) ?? [];
    if (!root) throw new Error('no etcd member runs');
    const request = { method: 'POST', body: JSON.stringify(body), signal: AbortSignal.timeout(20 * SECOND) };
    const response = await fetch(`${sideDoor(root)}/v3/cluster/member/${verb}`, request);
    if (!response.ok) throw new Error(`etcd: ${await response.text()}`);
    return (await response.json()) as T;
  }
}
