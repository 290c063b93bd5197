import type { TalosOptions } from '../talos/node.js';

export interface OmniOptions {
  /** The cluster's name in Omni. */
  cluster: string;
  /** Omni 1.x. Teardown came with 8, tidying up after a teardown with 9, and boot ids with 10. */
  minor: number;
  talos: TalosOptions['version'];
  /** How often the controllers look. */
  reconcileMs: number;
  /** How long a machine that has stopped answering still shows as connected. In a real Omni that is minutes. */
  disconnectMs: number;
}

export const DEFAULTS: OmniOptions = {
  cluster: 'sandbox',
  minor: 10,
  talos: 'v1.13.9',
  reconcileMs: 20,
  disconnectMs: 100,
};
