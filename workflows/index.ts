export { admission } from './admission/admission.js';
export { forget } from './forget.js';
export { machine } from './machine/machine.js';
export { operation } from './operation.js';
