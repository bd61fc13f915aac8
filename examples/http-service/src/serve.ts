import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';

/** Handlers by method and path, such as `'GET /notes'`. */
export type Routes = Record<string, (request: IncomingMessage, response: ServerResponse) => unknown>;

const MOST_BODY_BYTES = 10_000;

export async function serve(name: string, routes: Routes, port: number, host: string): Promise<Server> {
  async function handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const route = routes[`${request.method ?? ''} ${request.url?.split('?')[0] ?? ''}`];
    const { 'content-length': length, 'transfer-encoding': chunked } = request.headers;
    if (route === undefined) reply(response, 404, { error: 'Not found' });
    else if (chunked) reply(response, 411, { error: 'Send a Content-Length' });
    else if (Number(length) > MOST_BODY_BYTES) reply(response, 413, { error: 'The body is too long' });
    else await route(request, response);
  }

  const server = createServer((request, response) => {
    // Otherwise a keep-alive client could hold a closing server open.
    response.on('finish', () => server.listening || request.socket.end());
    handle(request, response).catch((error: unknown) => {
      console.error(error);
      reply(response, 500, { error: 'Failed: see the log' });
    });
  });
  await once(server.listen(port, host), 'listening');
  console.log(`${name}: http://${host}:${(server.address() as AddressInfo).port}`);
  return server;
}

export function reply(response: ServerResponse, status: number, body: unknown): void {
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
}
