// Sentry, set up as its docs say, but with a transport that keeps what it is given.
import * as Sentry from '@sentry/node';

const spans = [];
Sentry.init({
  dsn: 'http://key@127.0.0.1/1',
  tracesSampleRate: 1,
  transport: () => ({
    async send([, items]) {
      for (const [{ type }, payload] of items) if (type === 'span') spans.push(...payload.items);
      return {};
    },
    flush: async () => true,
  }),
});

globalThis.tracer = {
  inSpan: (name, work) => Sentry.startSpan({ name, parentSpan: null }, work),
  async spans() {
    await Sentry.flush();
    return spans.map(({ name, span_id, parent_span_id, attributes }) => ({
      name,
      id: span_id,
      parent: parent_span_id,
      statement: attributes['db.query.text']?.value,
    }));
  },
};
