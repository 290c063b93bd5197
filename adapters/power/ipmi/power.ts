import { messageOf, Outage, Refusal } from '../../../model/basics/errors.js';
import type { Machine } from '../../../model/machine/machine.js';
import { oneLine } from '../../../model/operation/replies.js';
import { WrongMachine } from '../errors.js';
import type { Power, PowerContext } from '../power.js';
import { isUuidOf } from '../uuid.js';
import { ipmitoolFor, nameOfBmc, Rejected } from './ipmitool.js';
import type { IpmiSettings } from './settings.js';

/** As bytes, since `mc guid` guesses at their order. Only with `-v` does ipmitool say why a login failed. */
const GET_SYSTEM_GUID = ['-v', 'raw', '0x06', '0x37'];
const ENTRIES = 10;

const asUuid = (bytes: string[]): string => bytes.join('').replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');

export function createIpmi(settings: IpmiSettings, context: PowerContext): Power {
  const ipmitool = ipmitoolFor(settings, context);

  /** The only way to the BMC: it gives a function that sends commands, once the BMC has shown whose it is. */
  async function open(machine: Machine, signal: AbortSignal): Promise<(...command: string[]) => Promise<string>> {
    const reply = await ipmitool(machine, GET_SYSTEM_GUID, signal).catch((error) => {
      if (!(error instanceof Rejected)) throw error;
      throw new Refusal(
        `There is no system GUID on ${nameOfBmc(machine)}, so it gets no power command: ${error.message}`,
      );
    });
    const bytes = reply.match(/\b[0-9a-f]{2}\b/g) ?? [];
    // IPMI's own order is all sixteen reversed. Most firmware uses one of the two that Redfish meets.
    if (![bytes, bytes.toReversed()].some((order) => isUuidOf(machine, asUuid(order)))) {
      throw new WrongMachine(
        `${machine.name} has the UUID ${machine.systemUuid}, but ${nameOfBmc(machine)} has the GUID ${oneLine(asUuid(bytes))}. ` +
          "No power command was sent. Correct the Node's slipway/bmc annotation.",
      );
    }
    return (...command) => ipmitool(machine, command, signal);
  }

  function stateIn(text: string): 'on' | 'off' | 'changing' {
    const state = /Power (?:is|\s*:) (on|off)$/m.exec(text)?.[1];
    return state === 'on' || state === 'off' ? state : 'changing';
  }

  async function drive(
    machine: Machine,
    verb: 'on' | 'off' | 'soft',
    signal: AbortSignal,
  ): Promise<{ rejected?: string }> {
    const send = await open(machine, signal);
    const reached = async (): Promise<boolean> =>
      stateIn(await send('chassis', 'power', 'status')) === (verb === 'on' ? 'on' : 'off');
    if (await reached()) return {};
    try {
      await send('chassis', 'power', verb);
      return {};
    } catch (error) {
      if (!(error instanceof Rejected || error instanceof Outage)) throw error;
      // A reply may be lost, and some BMCs reject what is so already: the state decides.
      if (await reached()) return {};
      if (error instanceof Outage) throw error;
      return { rejected: error.message };
    }
  }

  return {
    read: async (machine, signal) => stateIn(await (await open(machine, signal))('chassis', 'power', 'status')),
    set: drive,
    shutDown: (machine, signal) => drive(machine, 'soft', signal),

    async report(machine, signal) {
      const send = await open(machine, signal);
      const status = await send('chassis', 'status');
      const faults = [...status.matchAll(/^(.*(?:Fault|Overload))\s*: true$/gm)].map(([, name = '']) => oneLine(name));
      const log = await send('sel', 'list', 'last', String(ENTRIES)).then(
        (text) =>
          text
            .split('\n')
            .filter((line) => line.includes('|'))
            .slice(-ENTRIES)
            .map(oneLine),
        (error: unknown) => {
          signal.throwIfAborted();
          return [oneLine(`The event log is unknown. ${messageOf(error)}`)];
        },
      );
      const powerState = { on: 'On', off: 'Off', changing: 'unknown' }[stateIn(status)];
      return { powerState, health: faults.join(', ') || 'OK', log };
    },

    async locate(machine, lit, signal) {
      const send = await open(machine, signal);
      // Older BMCs have no "until further notice".
      await send('chassis', 'identify', lit ? 'force' : '0').catch((error) => {
        if (!lit || !(error instanceof Rejected)) throw error;
        return send('chassis', 'identify', '255');
      });
    },
  };
}
