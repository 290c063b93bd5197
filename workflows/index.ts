export { admission } from './admission/admission.js';
export { machine } from './machine/machine.js';
export { operation } from './operation.js';
