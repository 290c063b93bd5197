export type { Plan } from '../model/plan.js';
export type * from '../model/views.js';
export type { Kind, Phase, State } from '../model/vocabulary.js';
export { type ClientOptions, type Request, SlipwayClient, SlipwayError } from './client.js';
