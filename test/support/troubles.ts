/** To spread into a machine's spec: it never comes back from a reset or a reboot. */
export const HUNG = { faults: { hang: 'forever' } } as const;

/** To spread into a pod's options: it may not be evicted, and so holds its machine. */
export const PROTECTED = { annotations: { 'karpenter.sh/do-not-disrupt': 'true' } };
