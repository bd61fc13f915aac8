import type { Socket } from 'node:net';
import { SqlError } from './errors.js';
import { integer, replyPacket, sized, text } from './framing.js';
import { Change, Reply } from './reply.js';
import { Session, type Instance } from './session.js';

const SERVER_VERSION = [16, 0, 0, 0];
const TDS_7_4 = [0x74, 0, 0, 4];
export const Encryption = { notSupported: 2, required: 3 };

export function prelogin(socket: Socket, encryption = Encryption.notSupported): void {
  // Each option is a token, an offset and a length: VERSION, then ENCRYPTION.
  const options = [0, 0, 11, 0, 6, 1, 0, 17, 0, 1, 0xff];
  socket.write(replyPacket(Buffer.from([...options, ...SERVER_VERSION, 0, 0, encryption]), true));
}

function acknowledge(reply: Reply): void {
  reply.token(
    0xad,
    sized(Buffer.from([1, ...TDS_7_4, ...text('Microsoft SQL Server'), ...SERVER_VERSION]), 2),
  );
}

/** Answers a LOGIN7 message. A refusal closes the socket. */
export function login(socket: Socket, instance: Instance, body: Buffer): Session | undefined {
  const bytesAt = (at: number): Buffer =>
    body.subarray(body.readUInt16LE(at)).subarray(0, body.readUInt16LE(at + 2) * 2);
  const textAt = (at: number): string => bytesAt(at).toString('utf16le');
  const password = Buffer.from(bytesAt(44).map((byte) => ((byte ^ 0xa5) << 4) | ((byte ^ 0xa5) >> 4)));
  const [user, programName, databaseName] = [textAt(40), textAt(48), textAt(68) || 'master'];
  const authenticated = user.toLowerCase() === 'sa' && password.toString('utf16le') === instance.password;
  const database = instance.databases.get(databaseName.toLowerCase());

  const { loginError, redirectTo } = instance.faults;
  if (loginError !== undefined && loginError !== 4060) {
    const refusal = new Reply(socket);
    refusal.error(new SqlError(loginError, `The login failed with error ${loginError}.`, 'batch', 20));
    refusal.end();
    socket.end();
    return undefined;
  }
  if (redirectTo) {
    const reply = new Reply(socket);
    const address = Buffer.concat([Buffer.of(0), integer(redirectTo.port, 2), text(redirectTo.host, 2)]);
    acknowledge(reply);
    reply.change(Change.routing, sized(address, 2), integer(0, 2));
    reply.end();
    return undefined;
  }
  if (!authenticated || !database || loginError === 4060) {
    const refusal = new Reply(socket);
    const message = `Cannot open database "${databaseName}" requested by the login. The login failed.`;
    if (authenticated) refusal.error(new SqlError(4060, message, 'batch', 11));
    refusal.error(new SqlError(18456, `Login failed for user '${user}'.`, 'batch', 14));
    refusal.end();
    socket.end();
    return undefined;
  }
  const session = new Session(instance, socket, database, programName);
  session.use(database);
  acknowledge(session.reply);
  session.reply.end();
  return session;
}
