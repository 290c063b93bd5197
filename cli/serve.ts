import { pino } from 'pino';
import { loadConfig } from './config.js';
import { interrupted } from './interrupt.js';
import { type Mode, Service } from './service.js';

export async function serve(mode: Mode, file: string): Promise<void> {
  const config = loadConfig(file);
  const log = pino({
    level: config.settings.logLevel,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (level) => ({ level }) },
  });
  const service = new Service(config, log);
  const signal = interrupted();
  try {
    await Promise.race([service.start(mode).then(() => service.failed), signal]);
    log.info({ signal: await signal }, 'stopping');
  } finally {
    await service.stop();
  }
}
