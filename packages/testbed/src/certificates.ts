import { join } from 'node:path';
import { mkdir } from 'node:fs/promises';
import { run } from './run.js';

export interface Authorities {
  /** The certificate of the authority that signed the server's. */
  readonly caFile: string;
  /** The certificate of an authority that did not. */
  readonly otherCaFile: string;
}

export function authoritiesIn(directory: string): Authorities {
  return { caFile: join(directory, 'ca.crt'), otherCaFile: join(directory, 'other-ca.crt') };
}

/** Makes the folder, with two authorities in it, and `server.crt` and `server.key` from the first. */
export async function createCertificates(directory: string): Promise<void> {
  await mkdir(directory);
  const issue = (name: string, subject: string, extensions: string[], signer: string[] = []) =>
    run(
      'openssl',
      [
        ...'req -x509 -config /dev/null -nodes -days 30 -newkey ec -pkeyopt ec_paramgen_curve:P-256'.split(
          ' ',
        ),
        ...['-subj', `/CN=${subject}`, '-keyout', `${name}.key`, '-out', `${name}.crt`],
        ...extensions.flatMap((extension) => ['-addext', extension]),
        ...signer,
      ],
      { cwd: directory },
    );
  const authority = ['basicConstraints=critical,CA:TRUE', 'keyUsage=keyCertSign'];
  await issue('ca', 'Testbed CA', authority);
  await issue('other-ca', 'Unrelated CA', authority);
  await issue(
    'server',
    'localhost',
    ['subjectAltName=DNS:localhost,IP:127.0.0.1,IP:::1'],
    ['-CA', 'ca.crt', '-CAkey', 'ca.key'],
  );
}
