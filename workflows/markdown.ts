/** The Web UI renders details and summaries as Markdown, and reasons quote text that tenants wrote. */
export function plain(text: string): string {
  return text.replace(/[\\`*_[\]<>!|~&#$]|:(?=\/\/)|(?<=www)\./g, '\\$&').replace(/\s+/g, ' ');
}

export function bullets(lines: readonly string[]): string {
  return lines.map((line) => `- ${plain(line)}`).join('\n');
}

export function timeOf(ms: number): string {
  return `${new Date(ms).toISOString().slice(0, 19)}Z`;
}
