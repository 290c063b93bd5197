/** A count, or a percentage such as `10%`. */
export type Amount = number | string;

/** Percentages are rounded up, so that 10% of a small pool is still one machine. */
export function amountOf(amount: Amount, total: number): number {
  if (typeof amount === 'number') return amount;
  // Multiplying first keeps 7% of 100 from becoming 7.000000000000001.
  return Math.ceil((Number.parseFloat(amount) * total) / 100);
}
