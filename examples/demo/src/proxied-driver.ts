import { once } from 'node:events';
import { Socket } from 'node:net';
import { startFaultProxy, type FaultProxy, type ProxyTarget } from '@pool/conformance';
import type { Driver } from '@pool/core';

type Dial = (socket: Socket, target: ProxyTarget) => Socket;

/**
 * A driver for `url` whose sockets pass through a fault proxy. The URL is left as it is, and each socket
 * is diverted as the driver opens it: so TLS still checks the server's own name, and socket paths work.
 */
export async function behindProxy(url: string): Promise<{ driver: Driver<unknown>; proxy: FaultProxy }> {
  // The first connect tells the proxy its target.
  const proxy = await startFaultProxy({ host: '127.0.0.1', port: 0 });
  const dial: Dial = (socket, target) => {
    proxy.retarget(target);
    const connect = Socket.prototype.connect.bind(socket);
    return connect({ host: proxy.host, port: proxy.port }).setNoDelay();
  };
  try {
    return { proxy, driver: await driverFor(url, dial) };
  } catch (error) {
    await proxy.close();
    throw error;
  }
}

async function driverFor(url: string, dial: Dial): Promise<Driver<unknown>> {
  if (/^\W*(mysql|mariadb)/i.test(url)) {
    const { mysql2Driver } = await import('@pool/mysql2');
    const stream = ({ config }: { config: { host: string; port: number; socketPath?: string } }) =>
      dial(new Socket(), config.socketPath ? { path: config.socketPath } : config);
    return mysql2Driver({ uri: url, stream });
  }

  if (/^\W*(mssql|sqlserver)|(^|;)\W*(server|data source)\s*=/i.test(url)) {
    const { mssqlDriver } = await import('@pool/mssql');
    const connector = async (target?: ProxyTarget) => {
      const socket = dial(new Socket(), target as ProxyTarget);
      await once(socket, 'connect');
      return socket;
    };
    return mssqlDriver({ connectionString: url, options: { connector } });
  }

  const { pgDriver } = await import('@pool/pg');
  const stream = () => {
    const socket = new Socket();
    const connect = (portOrPath: number | string, host?: string) =>
      dial(socket, host ? { host, port: Number(portOrPath) } : { path: String(portOrPath) });
    return Object.assign(socket, { connect });
  };
  return pgDriver({ connectionString: url, stream });
}
