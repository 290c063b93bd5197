/** Bringing a machine back, as far as a Ready Node. */

import { driverOf } from '../../adapters/drivers/assignment.js';
import { deleteNode, ownNode, updateNode } from '../../adapters/kubernetes/nodes.js';
import { Refusal } from '../../model/basics/errors.js';
import { adoption, claiming, claimOf } from '../../model/cluster/adoption.js';
import { ANNOTATIONS, backInService } from '../../model/cluster/marks.js';
import { addressAnnotations, bootIdOf, isReady, operatorsMarks, pin } from '../../model/cluster/node.js';
import { type Node, nameOf } from '../../model/cluster/objects.js';
import { REJOINING } from '../../model/machine/reasons.js';
import { siblingsOf } from '../../model/machine/siblings.js';
import { oddSoftware } from '../../model/machine/software.js';
import type { Baseline } from '../../model/machine/steps.js';
import { MET, met, type Verdict, waiting } from '../../model/machine/verdict.js';
import { addsMachines } from '../../model/operation/kinds.js';
import type { Member } from '../../model/operation/protocol.js';
import {
  type Context,
  callOf,
  commandOf,
  failAsBefore,
  failureOf,
  isDue,
  observe,
  type Step,
  send,
} from './context.js';
import { wrongMachine } from './presence.js';

export const awaitNode: Step<'awaitNode'> = async (context, before) =>
  (await registered(context, before)) ?? waiting(REJOINING);

/** Gives a released machine its config again. */
export const rejoin: Step<'rejoin'> = async (context, before) => {
  const { cluster, machine, memory, signal } = context;
  const old = before.undrained && !memory.accepted && (await ownNode(context));
  if (old) await updateNode(cluster, old, backInService, signal);
  const node = await registered(context, before);
  const driver = driverOf(context);
  // A distribution's own join can still fail after its Node has registered.
  const mayFail = driver.effect === 'resets' && (node?.is !== 'met' || machine.controlPlane);
  if (node && !mayFail) return node;

  const observed = await observe(context);
  if (observed.state === 'stranger' && !memory.askedAt) return wrongMachine(observed.detail);
  if (observed.state === 'queued') return waiting(`Waiting for its manager: ${observed.detail}`, { clock: 'queued' });
  const failure = failureOf(context, 'join', observed);
  if (failure) return failure;
  if (node && observed.state !== 'released' && observed.state !== 'busy') return node;
  if (observed.state === 'released' && isDue(memory.askedAt)) {
    const command = commandOf(context, 'join', { bootId: before.bootId, saved: await configFor(context) });
    const held = await driver.holdsJoin?.(machine, command);
    if (held) return waiting(held);
    // It has been made anew since it left unwiped, and must not be cordoned as one that has come back.
    if (machine.newcomer) await cluster.records.forget(machine.systemUuid);
    await send(memory, () => driver.join?.(machine, command));
  } else if (observed.state === 'released') failAsBefore(memory);
  return waiting('detail' in observed ? `${REJOINING}: ${observed.detail}` : REJOINING, { asExpected: true });
};

const recordIdOf = ({ replaces, systemUuid }: Member): string => replaces ?? systemUuid;

async function configFor(context: Context): Promise<string | undefined> {
  const { cluster, machine, operation } = context;
  if (machine.newcomer) return undefined;
  const driver = driverOf(context);
  const [record, saved] = await Promise.all([
    addsMachines(operation.kind) ? cluster.records.find(recordIdOf(machine)) : undefined,
    cluster.records.saved(recordIdOf(machine)),
  ]);
  // Or its new Node would be cordoned as that of a machine which has come back unasked.
  if (record && !record.joining && !machine.replaces) await cluster.records.amend(record, { joining: true });
  if (saved !== undefined || !driver.backup || (record && driver.joinsBare)) return saved;
  if (!record || !driver.borrow)
    throw new Refusal('Its machine record holds no saved config to give it. Join it by hand, and Slipway goes on');

  const own = cluster.cache.nodes.all().filter(({ metadata }) => cluster.drivers.for(metadata.labels) === driver);
  const siblings = siblingsOf(record, own);
  const borrowed = await driver.borrow(machine, siblings.map(pin), callOf(context));
  context.notes.push(
    `No config of its own was saved, so it gets the one that ${siblings.map(nameOf).join(', ')} share`,
  );
  return borrowed;
}

/** Nothing until a Node with its system UUID reports a new boot. The old Node can still look Ready from its old one. */
async function registered(context: Context, { bootId, nodeBootId }: Baseline): Promise<Verdict | undefined> {
  const { cluster, machine, operation } = context;
  // A machine that joins takes its config on the boot that it was found on.
  const oldBoots = [nodeBootId, addsMachines(operation.kind) ? undefined : bootId];
  const node = (await cluster.cache.nodes.ready())
    .by('uuid', machine.systemUuid)
    .find((node) => !oldBoots.includes(bootIdOf(node)));
  if (!node) return undefined;
  const own = node.metadata.uid === machine.nodeUid ? node : await adopt(context, node);
  // A wiped machine may have had another address until it got its config.
  const { address } = pin(node);
  if (address !== context.machine.address) context.machine = { ...context.machine, address };
  return own && isReady(own) ? MET : waiting(`${REJOINING}: ${nameOf(node)} has registered, and is not Ready`);
}

/** The machine has registered a new Node, perhaps under a new name. It is closed and given the operator's marks. */
export async function adopt(context: Context, seen: Node): Promise<Node | undefined> {
  const { cluster, machine, operation, name, signal } = context;
  const [record, old] = await Promise.all([cluster.records.find(recordIdOf(machine)), ownNode(context)]);
  // A manager may have deleted the old Node. A cordon from before a scale-down says nothing about a later join.
  const { cordoned = false, drained } = old ? operatorsMarks(old) : record?.operation === operation.id ? record : {};
  const marks = {
    ...record,
    annotations: {
      ...(!machine.replaces && record?.annotations),
      ...addressAnnotations(machine),
      ...(drained && { [ANNOTATIONS.drained]: drained }),
    },
  };
  const node = await updateNode(cluster, seen, (node) => adoption(node, operation.id, name, marks, cordoned), signal);
  if (!node) return undefined;
  if (old) await deleteNode(context);
  if (node.metadata.name !== machine.name) context.notes.push(`It has come back as ${node.metadata.name}`);
  if (addsMachines(operation.kind)) context.notes.push(...oddSoftware(node, cluster.cache.nodes.all()));
  context.machine = {
    ...machine,
    ...pin(node),
    bmc: machine.bmc,
    ssh: machine.ssh,
    controlPlane: machine.controlPlane,
  };
  return node;
}

/** A new instance stands in for one machine only: the first to put its UUID on the new Node has it. */
export const awaitReplacement: Step<'awaitReplacement'> = async (context) => {
  const { cluster, machine, operation, signal } = context;
  const { systemUuid } = machine;
  const [saved, mirror] = await Promise.all([cluster.records.saved(systemUuid), cluster.cache.nodes.ready()]);
  // The release leaves the Node of a machine that was not drained, or that was gone before the Node could be deleted.
  if (mirror.get(machine.name)?.metadata.uid === machine.nodeUid) await deleteNode(context);
  const command = { ...commandOf(context, 'replace', { saved }), since: new Date(operation.startedAt) };
  const found = await driverOf(context).replacements?.(machine, command);
  const nodes = (found?.providerIds ?? []).flatMap((id) => mirror.by('providerId', id));

  let own = nodes.find((node) => claimOf(node) === systemUuid);
  for (const free of nodes.filter((node) => claimOf(node) === undefined && isReady(node))) {
    const node = own ?? (await updateNode(cluster, free, (node) => claiming(node, systemUuid), signal));
    if (node && claimOf(node) === systemUuid) own = node;
  }
  if (own && isReady(own)) {
    context.notes.push(`Its replacement is ${own.metadata.name}`);
    context.machine = { ...pin(own), driver: machine.driver };
    return met({ replaces: systemUuid });
  }
  const isTaken = (id: string): boolean =>
    mirror.by('providerId', id).some((node) => (claimOf(node) ?? systemUuid) !== systemUuid);
  const obstacle = found?.obstacle ?? (found?.providerIds.every(isTaken) && found.noMore);
  if (obstacle) return waiting(`Waiting for a replacement: ${obstacle}`, { clock: 'queued' });
  return waiting('Waiting for the Node of a replacement to be Ready', { asExpected: true });
};
