import { z } from 'zod';
import { toMs } from '../basics/duration.js';
import { duration, wholeNumber } from '../basics/schemas.js';
import { gateSettings } from '../gates/settings.js';
import { isLoopback, splitAddress } from '../machine/address.js';
import { notificationSettings } from '../operation/notifications.js';
import { ROLES } from '../operation/views.js';
import { triggerSettings } from '../triggers/settings.js';
import { clusterRules } from './cluster-rules.js';

function address(example: string) {
  const error = `must be a host and a port such as ${example}`;
  return z.string({ error }).refine((text) => splitAddress(text).port <= 65_535, { error });
}

const port = wholeNumber(1).pipe(z.int().max(65_535));
const path = z.string().min(1, 'must be a path');

/** It goes into workflow ids and visibility queries as it is, so it may hold no colon and no quote. */
const clusterName = z
  .string()
  .regex(
    /^[A-Za-z0-9][\w.-]{0,62}$/,
    'must be up to 63 letters, digits, "-", "_" and ".", the first a letter or digit',
  );

const token = z.strictObject({
  name: z.string().min(1).max(100).describe('Recorded as the caller of all that is done with the token.'),
  role: z.enum(ROLES).describe('A `viewer` reads and plans. An `operator` also starts and signals.'),
  tokenFile: path.describe('A file that holds the token.'),
});

const temporalTls = z
  .strictObject({
    caFile: path.optional().describe("PEM certificates that sign the server's own. Left out: the system's."),
    certFile: path.optional().describe('The client certificate, for mutual TLS.'),
    keyFile: path.optional().describe('Its private key.'),
    serverName: z.string().min(1).optional().describe("The name in the server's certificate, if not its address."),
  })
  .refine(({ certFile, keyFile }) => !certFile === !keyFile, 'needs both certFile and keyFile, or neither');

export const DEFAULT_TASK_QUEUE = 'slipway';

const temporal = z.strictObject({
  address: address('127.0.0.1:7233').default('127.0.0.1:7233').describe("The host and port of Temporal's frontend."),
  namespace: z.string().min(1).default('default').describe('It must exist.'),
  taskQueue: z.string().min(1).default(DEFAULT_TASK_QUEUE).describe('Every worker on it needs the same clusters.'),
  uiUrl: z
    .url({ protocol: /^https?$/ })
    .optional()
    .describe('Where people open the Web UI. Left out: no links.'),
  tls: z
    .union([z.boolean(), temporalTls], { error: 'must be true, false or a block of TLS files' })
    .optional()
    .describe('`true`, or a block. Left out: on with `apiKeyFile`, and otherwise off.'),
  apiKeyFile: path.optional().describe('A file that holds an API key, as Temporal Cloud gives out.'),
});

const service = {
  listen: address('127.0.0.1:8080')
    .default('127.0.0.1:8080')
    .describe('Where the API listens. Any address but loopback needs `auth`. Port 0 takes a free one.'),
  auth: z
    .strictObject({
      tokens: z.array(token).default([]).describe('Sent as `Authorization: Bearer ...`.'),
      kubernetes: z
        .strictObject({ cluster: clusterName.describe('One of `clusters`.') })
        .optional()
        .describe("Accepts that cluster's own tokens. Its RBAC decides, on `operations.slipway.dev`."),
    })
    .refine(({ tokens, kubernetes }) => tokens.length > 0 || kubernetes, {
      path: ['tokens'],
      error: 'must list at least one token, unless `kubernetes` is set',
    })
    .optional()
    .describe('Left out: whoever can reach loopback is an operator.'),
  tls: z
    .strictObject({
      certFile: path.describe('The PEM certificate, followed by its chain.'),
      keyFile: path.describe('Its private key.'),
    })
    .optional()
    .describe('Serves the API over HTTPS.'),
  allowedHosts: z
    .array(z.hostname('must be a host name, with no scheme or port'))
    .default([])
    .describe('The names under which a proxy serves Slipway. They pass the `Host` and `Origin` checks.'),
  requestsPerMinute: wholeNumber(1).default(6000).describe('For each token, or each address that sends none.'),
  logLevel: z.enum(['debug', 'info', 'warn', 'error']).default('info').describe('Logs are JSON lines on stdout.'),
  temporal: temporal.optional().describe('Left out: `serve` starts an embedded server that stores under `dataDir`.'),
  embedded: z
    .strictObject({
      port: port.optional().describe('Of its gRPC frontend, on loopback. Left out: 7233 if it is free, else any.'),
      uiPort: port.optional().describe('Of its Web UI. Left out: 8233 if it is free, else any.'),
      trustClients: z
        .boolean()
        .default(false)
        .describe('Obeys starts and signals that come straight to it, even with `auth`.'),
    })
    .optional()
    .describe('The Temporal server that `serve` starts where there is no `temporal` block.'),
  retention: duration
    .refine((text) => toMs(text) >= toMs('1d'), 'must be at least 1d')
    .optional()
    .describe(
      "How long a finished operation can be read. It is set on Temporal's namespace. Left out: 30d on the embedded server, and any other namespace keeps its own.",
    ),
  dataDir: path
    .default('.slipway')
    .describe("Holds the embedded server's database, the key that `serve` makes, and snapshots of etcd."),
  keyFile: path.optional().describe('Encrypts machine records. Left out, `serve` makes one; `worker` needs it.'),
  notifications: notificationSettings,
  worker: z
    .strictObject({
      listen: address('0.0.0.0:8081')
        .optional()
        .describe(
          'Where `slipway worker` answers `/healthz` and `/readyz`, in plain HTTP with no token. Left out: nowhere.',
        ),
      activitySlots: wholeNumber(10).default(12_000).describe('Each machine holds up to two while it waits.'),
      cachedWorkflows: wholeNumber(10)
        .default(400)
        .describe('Each takes about 0.3 MB. One that drops out is replayed when it is next needed.'),
    })
    .prefault({})
    .describe('For each worker. The default sizes leave room for 5,000 machines at once.'),
};

const access = {
  kubeconfig: path.optional().describe('Left out: `KUBECONFIG`, then `~/.kube/config`, then in-cluster.'),
  context: z.string().min(1).optional().describe("Left out: the kubeconfig's current context."),
};

/** The whole config, given the blocks that the drivers define. */
export function configWith<Machines extends z.ZodType, Power extends z.ZodType>(machines: Machines, power: Power) {
  const cluster = clusterRules.safeExtend({
    ...access,
    machines: machines.describe('One driver, or a list. The first whose `selector` matches a Node has it.'),
    gates: gateSettings,
    triggers: triggerSettings,
    power: power.optional().describe('BMCs, to power-cycle and to fence.'),
  });
  return z
    .strictObject({
      ...service,
      clusters: z
        .record(clusterName, cluster)
        .refine((clusters) => Object.keys(clusters).length > 0, 'must hold at least one cluster')
        .describe('By the name that requests use.'),
    })
    .superRefine(({ listen, auth, clusters, temporal, embedded }, context) => {
      const refuse = (path: string[], message: string): void => context.addIssue({ code: 'custom', path, message });
      if (temporal && embedded) refuse(['embedded'], 'does not go with a `temporal` block');
      if (embedded?.port && embedded.port === embedded.uiPort) refuse(['embedded', 'uiPort'], 'must differ from port');
      if (auth?.kubernetes && !Object.hasOwn(clusters, auth.kubernetes.cluster))
        refuse(['auth', 'kubernetes', 'cluster'], `must be one of ${Object.keys(clusters).join(', ')}`);
      const { host, port } = splitAddress(listen);
      if (!auth && port <= 65_535 && !isLoopback(host)) {
        const message = `${listen} can be reached from other machines, so it needs auth; add auth.tokens or listen on 127.0.0.1`;
        refuse(['listen'], message);
      }
    });
}

export type TemporalSettings = z.output<typeof temporal>;
