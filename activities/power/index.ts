export { createPower } from './redfish/power.js';
export { type PowerSettings, powerSettings } from './redfish/settings.js';
