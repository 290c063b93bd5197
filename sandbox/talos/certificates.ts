// The X.509 library needs this loaded first.
import 'reflect-metadata';
import { KeyObject, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';
import {
  BasicConstraintsExtension,
  ExtendedKeyUsage,
  ExtendedKeyUsageExtension,
  type Extension,
  KeyUsageFlags,
  KeyUsagesExtension,
  SubjectAlternativeNameExtension,
  X509CertificateGenerator,
} from '@peculiar/x509';

const ED25519 = { name: 'Ed25519' };
const DAY_MS = 86_400_000;
const ISSUER = 'O=talos';

/** In PEM. */
export interface Credentials {
  cert: string;
  key: string;
}

/** A certificate authority as Talos makes one: Ed25519 throughout, with roles as the subject's organisation. */
export class Authority {
  private constructor(
    private readonly keys: webcrypto.CryptoKeyPair,
    readonly cert: string,
  ) {}

  static async create(): Promise<Authority> {
    const keys = await newKeys();
    const { cert } = await sign(keys, keys, ISSUER, 3650, [
      new BasicConstraintsExtension(true, undefined, true),
      new KeyUsagesExtension(KeyUsageFlags.keyCertSign | KeyUsageFlags.digitalSignature, true),
    ]);
    return new Authority(keys, cert);
  }

  server(name: string, hosts: string[]): Promise<Credentials> {
    const names = hosts.map((value) => ({ type: isIP(value) ? ('ip' as const) : ('dns' as const), value }));
    return this.#issue(`CN=${name}`, 365, ExtendedKeyUsage.serverAuth, new SubjectAlternativeNameExtension(names));
  }

  /** With a negative `days`, it has expired. */
  client(role: string, days = 365): Promise<Credentials> {
    return this.#issue(`O=${role}`, days, ExtendedKeyUsage.clientAuth);
  }

  async #issue(subject: string, days: number, usage: ExtendedKeyUsage, ...more: Extension[]): Promise<Credentials> {
    return sign(await newKeys(), this.keys, subject, days, [
      new KeyUsagesExtension(KeyUsageFlags.digitalSignature, true),
      new ExtendedKeyUsageExtension([usage]),
      ...more,
    ]);
  }
}

async function newKeys(): Promise<webcrypto.CryptoKeyPair> {
  return (await webcrypto.subtle.generateKey(ED25519, true, ['sign', 'verify'])) as webcrypto.CryptoKeyPair;
}

async function sign(
  keys: webcrypto.CryptoKeyPair,
  issuer: webcrypto.CryptoKeyPair,
  subject: string,
  days: number,
  extensions: Extension[],
): Promise<Credentials> {
  const certificate = await X509CertificateGenerator.create({
    subject,
    issuer: ISSUER,
    notBefore: new Date(Date.now() + (Math.min(days, 0) - 1) * DAY_MS),
    notAfter: new Date(Date.now() + days * DAY_MS),
    signingAlgorithm: ED25519,
    publicKey: keys.publicKey,
    signingKey: issuer.privateKey,
    extensions,
  });
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' }).toString();
  return { cert: `${certificate.toString('pem')}\n`, key };
}
