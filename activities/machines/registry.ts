import type { DriverDefinition } from './driver.js';

export const drivers: DriverDefinition[] = [];
