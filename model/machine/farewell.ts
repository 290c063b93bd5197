import { baselineOf, type Checkpoint, isCommitted } from './checkpoint.js';

/** How a machine that is let go of is left, in words that follow `why`. One that is `touched` keeps its cordon. */
export function farewellOf(state: Checkpoint, why: string): { farewell: string; touched: boolean } {
  const { leaveEtcd, install, fence, forceWorkloadsOff, powerOff, powerOn, returnToService } = state.progress;
  const isWhole = returnToService?.memory.opened && !forceWorkloadsOff;
  const hasLeftEtcd = Boolean(leaveEtcd?.memory.left);
  const touched = !isWhole && (isCommitted(state) || hasLeftEtcd);

  const standing = (): string | false => {
    if (isWhole) return `Its ${state.operation.kind} was already carried out`;
    if (!touched)
      return install?.result !== undefined && 'Its install was already carried out, and takes effect with a reboot';
    if (!isCommitted(state)) return 'It stays cordoned, since it has left etcd';
    // A fence cordons nothing.
    const isClosed = baselineOf(state) || hasLeftEtcd || forceWorkloadsOff?.memory.freed;
    return isClosed ? 'It stays cordoned, since its state is not known' : 'Its state is not known, so any cordon stays';
  };
  const isCut = fence?.memory.askedAt !== undefined || (powerOff?.memory.firstSentAt && !powerOn?.result);
  const sentences = [why, standing(), isCut && 'Slipway has asked for its power to be cut'];
  return { farewell: sentences.filter(Boolean).join('. '), touched };
}
