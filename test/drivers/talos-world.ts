import { onTestFinished } from 'vitest';
import { talos } from '../../activities/machines/talos/driver.js';
import { startTalosWith } from '../../sandbox/talos/platform.js';
import { contextFor } from './alone.js';
import { startDriver } from './conformance.js';

export const startWorld = (options: Parameters<typeof startTalosWith>[0] = {}) =>
  startDriver({ startPlatform: startTalosWith(options), driver: talos });

export async function driverFor(talosconfig: string, more = {}) {
  const settings = talos.settings.parse({ driver: 'talos', talosconfig, ...more });
  const driver = await talos.create(settings, contextFor('machines'));
  onTestFinished(() => driver.close?.());
  return driver;
}
