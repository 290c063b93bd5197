import { afterEach, beforeEach, vi } from 'vitest';

/** Keeps the SDK away from the real credentials and metadata services of whoever runs the tests. */
export function isolateFromAws() {
  beforeEach(() => {
    for (const name of Object.keys(process.env)) if (name.startsWith('AWS_')) vi.stubEnv(name, undefined);
    vi.stubEnv('AWS_EC2_METADATA_DISABLED', 'true');
    vi.stubEnv('AWS_CONFIG_FILE', '/dev/null');
    vi.stubEnv('AWS_SHARED_CREDENTIALS_FILE', '/dev/null');
    vi.stubEnv('AWS_ACCESS_KEY_ID', 'dummy');
    vi.stubEnv('AWS_SECRET_ACCESS_KEY', 'dummy');
  });
  afterEach(() => void vi.unstubAllEnvs());
}
