import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { KubeClient } from '../adapters/kubernetes/client.js';
import { pathOf } from '../adapters/kubernetes/paths.js';
import { Child } from '../adapters/programs/child.js';
import { CONTROL_PLANE_PROGRAMS, findPrograms } from '../adapters/programs/find.js';
import { freePort, LOOPBACK } from '../adapters/programs/ports.js';
import { scratchFolder } from '../adapters/programs/scratch.js';
import { SECOND } from '../model/basics/duration.js';
import { auditFlags } from './audit.js';
import { clientFor, type Tokens, writeCredentials, writeKubeconfig } from './credentials.js';

const CLIENT_FLAGS = ['--leader-elect=false', '--secure-port=0', '--kube-api-qps=2000', '--kube-api-burst=4000'];

export interface ControlPlaneOptions {
  /** Whether to log evictions and pod deletes. On by default. */
  audit?: boolean;
  /** How long the node controller waits for a heartbeat. Kubernetes' own default is 50. */
  nodeMonitorGraceSeconds?: number;
  /** A folder of certificates from `kubeadm init phase certs`. Real kubelets can then join with bootstrap tokens. */
  pki?: string;
}

export interface ControlPlane {
  /** Holds its logs, data and credentials, and goes on `stop()`. */
  dir: string;
  server: string;
  kubeconfig: string;
  kube: KubeClient;
  tokens: Tokens;
  /** The API server's certificate chain and key, good for any server on 127.0.0.1. */
  tls: { cert: string; key: string };
  /** Writes a kubeconfig for another token, such as a service account's, and gives its path. */
  kubeconfigFor(token: string, server?: string): string;
  stopApiServer(): Promise<void>;
  killApiServer(): Promise<void>;
  /** On the same port. It does nothing while the API server runs. */
  startApiServer(): Promise<void>;
  /** Makes the controller manager lag: it is frozen until `work` has ended. */
  withoutControllers<T>(work: () => Promise<T>): Promise<T>;
  stop(): Promise<void>;
}

export async function startControlPlane(options: ControlPlaneOptions = {}): Promise<ControlPlane> {
  const programs = await findPrograms(CONTROL_PLANE_PROGRAMS);
  const { dir, remove } = scratchFolder('sandbox');
  const port = await freePort();
  const server = `https://${LOOPBACK}:${port}`;
  const etcd = `http://${LOOPBACK}:${await freePort()}`;
  const { tokens, signingKey, flags } = writeCredentials(dir);
  const apiFlags = [
    ...apiServerFlags(dir, port, etcd),
    ...flags,
    ...trustFlags(options.pki),
    ...(options.audit === false ? [] : auditFlags(dir)),
  ];
  const { pki } = options;
  const certFile = pki ? join(pki, 'ca.crt') : join(dir, 'apiserver.crt');
  const children: Child[] = [];
  let kube: KubeClient | undefined;
  let apiServer: Child | undefined;

  function run(name: keyof typeof programs, args: string[]): Child {
    // Memory is cheaper than CPU here. etcd 3.4 starts on Arm only when it is told that it may.
    const env = { GOGC: '200', ...(process.arch === 'arm64' && { ETCD_UNSUPPORTED_ARCH: 'arm64' }) };
    const child = new Child(programs[name], args, { logFile: join(dir, `${name}.log`), env });
    children.push(child);
    return child;
  }

  function kubeconfigFor(token: string, url = server, name = `kubeconfig-${randomUUID()}`): string {
    return writeKubeconfig(join(dir, name), url, readFileSync(certFile, 'utf8'), token);
  }

  async function startApiServer(): Promise<void> {
    if (!apiServer?.running) apiServer = run('kube-apiserver', apiFlags);
    await apiServer.ready(async () => {
      // The API server makes its own certificate as it starts.
      const probe = clientFor(kubeconfigFor(tokens.admin, server, 'probe'));
      await probe.open('GET', '/readyz', {}, 5 * SECOND).finally(() => probe.close());
    });
  }

  async function stop(): Promise<void> {
    kube?.close();
    await Promise.all(children.map((child) => child.kill()));
    remove();
  }

  try {
    await run('etcd', etcdFlags(dir, etcd, `http://${LOOPBACK}:${await freePort()}`)).ready(async () => {
      const response = await fetch(`${etcd}/version`, { signal: AbortSignal.timeout(5 * SECOND) });
      await response.json();
    });
    await startApiServer();
    const kubeconfig = kubeconfigFor(tokens.admin, server, 'kubeconfig');
    const client = clientFor(kubeconfig);
    kube = client;

    const shared = [...CLIENT_FLAGS, `--kubeconfig=${kubeconfigFor(tokens.controllers)}`];
    run('kube-scheduler', shared);
    const controllers = await run('kube-controller-manager', [
      ...shared,
      `--service-account-private-key-file=${signingKey}`,
      `--root-ca-file=${certFile}`,
      `--flex-volume-plugin-dir=${join(dir, 'flex')}`,
      '--node-monitor-period=1s',
      `--node-monitor-grace-period=${options.nodeMonitorGraceSeconds ?? 50}s`,
      '--pvclaimbinder-sync-period=2s',
      ...(pki ? signingFlags(pki) : []),
    ]).ready(() => client.get(pathOf('serviceaccounts', { namespace: 'default', name: 'default' })));

    return {
      dir,
      server,
      kubeconfig,
      kube,
      tokens,
      tls: {
        cert: readFileSync(join(pki ?? dir, 'apiserver.crt'), 'utf8'),
        key: readFileSync(join(pki ?? dir, 'apiserver.key'), 'utf8'),
      },
      kubeconfigFor,
      // Open watches would hold a graceful stop for a minute.
      stopApiServer: async () => apiServer?.stop(SECOND),
      killApiServer: async () => apiServer?.kill(),
      startApiServer,
      withoutControllers(work) {
        controllers.signal('SIGSTOP');
        return work().finally(() => controllers.signal('SIGCONT'));
      },
      stop,
    };
  } catch (error) {
    await stop();
    throw error;
  }
}

function etcdFlags(dir: string, clients: string, peers: string): string[] {
  return [
    `--data-dir=${join(dir, 'etcd')}`,
    `--listen-client-urls=${clients}`,
    `--advertise-client-urls=${clients}`,
    `--listen-peer-urls=${peers}`,
    `--initial-advertise-peer-urls=${peers}`,
    `--initial-cluster=default=${peers}`,
    '--unsafe-no-fsync',
    // It elects itself only after this wait.
    '--heartbeat-interval=20',
    '--election-timeout=100',
  ];
}

function trustFlags(pki?: string): string[] {
  if (!pki) return ['--authorization-mode=RBAC'];
  return [
    '--authorization-mode=Node,RBAC',
    '--enable-admission-plugins=NodeRestriction',
    '--enable-bootstrap-token-auth',
    `--client-ca-file=${join(pki, 'ca.crt')}`,
    `--tls-cert-file=${join(pki, 'apiserver.crt')}`,
    `--tls-private-key-file=${join(pki, 'apiserver.key')}`,
  ];
}

const signingFlags = (pki: string): string[] => [
  '--controllers=*,bootstrapsigner,tokencleaner',
  `--cluster-signing-cert-file=${join(pki, 'ca.crt')}`,
  `--cluster-signing-key-file=${join(pki, 'ca.key')}`,
];

function apiServerFlags(dir: string, port: number, etcd: string): string[] {
  return [
    `--etcd-servers=${etcd}`,
    `--cert-dir=${dir}`,
    `--secure-port=${port}`,
    `--bind-address=${LOOPBACK}`,
    `--advertise-address=${LOOPBACK}`,
    '--endpoint-reconciler-type=none',
    '--service-cluster-ip-range=10.96.0.0/16',
    '--allow-privileged',
    '--profiling=false',
  ];
}
