const lowest = (word: number): number => 31 - Math.clz32(word & -word);

/** A set of small numbers that finds its next member quickly, however few there are. */
export class Bits {
  private constructor(
    private readonly words: Int32Array,
    /** Says which words are not zero. */
    private readonly summary: Bits | undefined,
  ) {}

  static empty(size: number): Bits {
    const length = Math.ceil(size / 32);
    return new Bits(new Int32Array(length), length > 1 ? Bits.empty(length) : undefined);
  }

  copy(): Bits {
    return new Bits(this.words.slice(), this.summary?.copy());
  }

  flip(member: number): void {
    const before = this.words[member >> 5] ?? 0;
    const after = before ^ (1 << (member & 31));
    this.words[member >> 5] = after;
    if (before === 0 || after === 0) this.summary?.flip(member >> 5);
  }

  /** The least member that is at least `from`, or -1. */
  next(from: number): number {
    const rest = (this.words[from >> 5] ?? 0) >> (from & 31);
    if (rest !== 0) return from + lowest(rest);
    const word = this.summary?.next((from >> 5) + 1) ?? -1;
    return word < 0 ? -1 : word * 32 + lowest(this.words[word] ?? 0);
  }
}
