/** How one make of BMC differs from the next. */
export interface Vendor {
  systemId: string;
  /** It gives the first three groups of the UUID in the other byte order. */
  swapsUuid?: boolean;
  resetTypes: string[];
  /** What it lists as allowed, where that is not the truth. */
  listedResetTypes?: string[];
  /** The list is behind an ActionInfo link. */
  actionInfo?: boolean;
  /** It answers a reset with 202 and a task. */
  tasks?: boolean;
  /** Its answer when asked for the state that it is in. Left out: success. */
  already?(state: 'on' | 'off'): { status: number; info: object };
  led: { owner: 'system' | 'chassis'; property: 'LocationIndicatorActive' | 'IndicatorLED' };
  /** It hands out weak ETags, and takes them back only without the `W/`. */
  refusesWeakTags?: boolean;
  /** It answers 406 to `Accept-Encoding: identity` on its log. */
  refusesIdentity?: boolean;
  log: { owner: 'system' | 'manager'; id: string; nextLink: string; newestFirst?: boolean; linksOnly?: boolean };
}

const USUAL = ['On', 'ForceOff', 'GracefulShutdown', 'GracefulRestart', 'ForceRestart'];

export const VENDORS = {
  dell: {
    systemId: 'System.Embedded.1',
    resetTypes: USUAL,
    already: (state) => ({ status: 409, info: { Message: `Server is already powered ${state.toUpperCase()}.` } }),
    led: { owner: 'system', property: 'LocationIndicatorActive' },
    log: { owner: 'manager', id: 'Sel', nextLink: 'Members@odata.nextLink', newestFirst: true },
  },
  hpe: {
    systemId: '1',
    resetTypes: USUAL,
    already: (state) => ({
      status: 400,
      info: { MessageId: 'iLO.2.14.InvalidOperationForSystemState', MessageArgs: [`Power is ${state}`] },
    }),
    led: { owner: 'system', property: 'IndicatorLED' },
    refusesWeakTags: true,
    refusesIdentity: true,
    log: { owner: 'system', id: 'IML', nextLink: 'Members@odata.nextLink', linksOnly: true },
  },
  supermicro: {
    systemId: '1',
    swapsUuid: true,
    resetTypes: USUAL,
    listedResetTypes: ['On', 'ForceOff', 'GracefulShutdownGracefulRestart', 'ForceRestart'],
    led: { owner: 'system', property: 'IndicatorLED' },
    log: { owner: 'system', id: 'Log1', nextLink: 'Members@odata.nextLink' },
  },
  /** No make in particular: the corners of the standard that the others leave out. */
  generic: {
    systemId: '437XR1138R2',
    resetTypes: ['ForceOn', 'ForceOff', 'ForceRestart'],
    actionInfo: true,
    tasks: true,
    led: { owner: 'chassis', property: 'IndicatorLED' },
    log: { owner: 'system', id: 'EventLog', nextLink: '@odata.nextLink' },
  },
} satisfies Record<string, Vendor>;

export type VendorName = keyof typeof VENDORS;
