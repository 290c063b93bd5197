/** What the command line and the fleet page say alike. */
import { counted } from '../model/finding.js';
import type { Kind } from '../model/vocabulary.js';

/** Each follows "This will". */
export const EFFECTS: Record<Kind, string> = {
  'scale-down': 'drain machines, reset them and take them out of the cluster',
  recycle: 'drain machines, reset them and bring them back',
  reboot: 'drain machines, reboot them and bring them back',
  join: 'bring released machines back into the cluster',
  'delete-cluster': 'reset every machine of the cluster, without draining',
};

export const titleOf = ({ kind, size }: { kind: Kind; size: number }): string =>
  `${kind} of ${counted(size, 'machine')}`;

export const labelOf = ({ name, controlPlane }: { name: string; controlPlane?: boolean }): string =>
  controlPlane ? `${name} (control plane)` : name;
