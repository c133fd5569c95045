// Consumers, slowest first, and connections.
import {call} from './api.js';
import {action, age, box, count, fill, make, size, table, words} from './parts.js';

const SLOW_FROM_MS = 60000;

/** @returns {import('./parts.js').Page} */
export function consumers() {
    const list = box('card');
    return {
        nodes: [make('h1', {}, 'Consumers, slowest first'), list],
        async refresh() {
            /** @type {{total: number, consumers: import('./api.js').Consumer[]}} */
            const answer = await call('GET', 'consumers', {limit: 200});
            const rows = answer.consumers.map(
                row => [row.destination, row.peer, count(row.unacknowledged),
                        words((row.oldest_age_ms ?? 0) >= SLOW_FROM_MS ? 'bad' : '', age(row.oldest_age_ms)),
                        count(row.waiting)]);
            const heads =
                ['Destination', 'Consumer', 'Unacknowledged', 'Oldest of those', 'Waiting behind it'];
            fill(list, table(heads, rows, answer.total, 'Nobody consumes.'));
        },
    };
}

/** @param {import('./api.js').Connection} connection */
function closing({id, peer}) {
    return action('Close',
                  () => `Close the connection from ${peer}? What it has not acknowledged is delivered again.`,
                  async () => {
                      await call('DELETE', 'connections', {id});
                      return `Closed the connection from ${peer}.`;
                  });
}

/** @returns {import('./parts.js').Page} */
export function connections() {
    const list = box('card');
    return {
        nodes: [make('h1', {}, 'Connections'), list],
        async refresh() {
            /** @type {{total: number, connections: import('./api.js').Connection[]}} */
            const answer = await call('GET', 'connections', {limit: 200});
            const rows = answer.connections.map(
                row => [box('bar', row.peer, row.held_back ? words('pill warn', 'held back') : ''),
                        row.user || '–', row.protocol + (row.tls ? ' over TLS' : ''), age(row.age_ms),
                        size(row.bytes_in), size(row.bytes_out), size(row.unsent_bytes), closing(row)]);
            const heads = ['From', 'User', 'Protocol', 'Open for', 'Received', 'Sent', 'Not yet read', ''];
            fill(list, table(heads, rows, answer.total, 'Nobody is connected.'));
        },
    };
}
