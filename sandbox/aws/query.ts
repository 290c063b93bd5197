import { randomUUID } from 'node:crypto';
import type { HttpReply } from '../serve-http.js';

export type Service = 'ec2' | 'autoscaling';

const NAMESPACES: Record<Service, string> = {
  ec2: 'http://ec2.amazonaws.com/doc/2016-11-15/',
  autoscaling: 'http://autoscaling.amazonaws.com/doc/2011-01-01/',
};

export class AwsError extends Error {
  constructor(
    readonly status: number,
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

/** The values of a list parameter, which comes as `Name.1`, `Name.2` and so on. */
export function listOf(query: URLSearchParams, name: string): string[] {
  return [...query].filter(([key]) => key.replace(/\.\d+$/, '') === name).map(([, value]) => value);
}

/** One page of a result, and the token for the next. */
export function pageOf<T>(query: URLSearchParams, items: T[], size: number): { page: T[]; token?: string } {
  const from = Number(query.get('NextToken'));
  return { page: items.slice(from, from + size), token: from + size < items.length ? String(from + size) : undefined };
}

export function success(service: Service, action: string, result: object): HttpReply {
  const id = randomUUID();
  const content =
    service === 'ec2'
      ? { requestId: id, ...result }
      : { [`${action}Result`]: result, ResponseMetadata: { RequestId: id } };
  return xmlReply(
    200,
    `<${action}Response xmlns="${NAMESPACES[service]}">${toXml(content, service)}</${action}Response>`,
  );
}

export function failure(service: Service, { status, code, message }: AwsError): HttpReply {
  const error = { Code: code, Message: message };
  const content =
    service === 'ec2'
      ? { Response: { Errors: { Error: error }, RequestID: randomUUID() } }
      : { ErrorResponse: { Error: { Type: status < 500 ? 'Sender' : 'Receiver', ...error }, RequestId: randomUUID() } };
  return xmlReply(status, toXml(content, service));
}

function xmlReply(status: number, xml: string): HttpReply {
  return { status, headers: { 'content-type': 'text/xml' }, body: `<?xml version="1.0" encoding="UTF-8"?>\n${xml}` };
}

function toXml(value: unknown, service: Service): string {
  const element = (name: string, content: unknown): string =>
    content === undefined ? '' : `<${name}>${toXml(content, service)}</${name}>`;
  if (Array.isArray(value)) return value.map((item) => element(service === 'ec2' ? 'item' : 'member', item)).join('');
  if (typeof value !== 'object' || !value) return String(value).replaceAll('&', '&amp;').replaceAll('<', '&lt;');
  return Object.entries(value)
    .map(([name, content]) => element(name, content))
    .join('');
}
