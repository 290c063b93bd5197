import type { DriverDefinition } from './driver.js';
import { talos } from './talos/driver.js';

export const drivers: DriverDefinition[] = [talos];
