import { defineSearchAttributeKey } from '@temporalio/common';
import { ATTRIBUTES } from '../model/protocol.js';

export const CLUSTER = defineSearchAttributeKey(ATTRIBUTES.cluster, 'KEYWORD');
export const OPERATION = defineSearchAttributeKey(ATTRIBUTES.operation, 'KEYWORD');
export const PHASE = defineSearchAttributeKey(ATTRIBUTES.phase, 'KEYWORD');
