import { z } from 'zod';
import { SECOND } from '../../model/duration.js';
import { Outage } from '../../model/errors.js';
import { clusterList, identity } from '../../model/views.js';
import type { Routes } from './route.js';

const response = { 200: z.object({ status: z.literal('ok') }) };
const OK = { status: 'ok' } as const;

export const serviceRoutes: Routes = async (app, { services }) => {
  const { clusters, workflows, temporal, shared, workerIsUp } = services;

  app.get('/healthz', { config: { access: 'probe' }, schema: { summary: 'Liveness', response } }, async () => OK);

  // No cluster counts here: one that is down is when people most need to read its operations.
  app.get(
    '/readyz',
    { config: { access: 'probe' }, schema: { summary: 'Readiness: Temporal answers', response } },
    async () => {
      const describe = () => temporal.workflowService.describeNamespace({ namespace: temporal.options.namespace });
      await shared.read('ready', () => workflows.ask(describe, 2 * SECOND));
      if (workerIsUp?.() === false) throw new Outage('The worker is still starting.');
      return OK;
    },
  );

  app.get('/openapi.json', { schema: { summary: 'This API as OpenAPI 3.1' } }, async () => app.swagger());

  app.get(
    '/v1/whoami',
    { schema: { summary: "The caller's name and role", response: { 200: identity } } },
    async ({ caller }) => ({ name: caller?.name, role: caller?.role ?? 'viewer' }),
  );

  app.get('/v1/clusters', { schema: { summary: 'List the clusters', response: { 200: clusterList } } }, async () => ({
    clusters: [...clusters.values()].map(({ name, driverName, power }) => ({
      name,
      driver: driverName,
      power: Boolean(power),
    })),
    temporalUrl: workflows.link(),
  }));
};
