// The list of destinations, and one queue's messages.
import {call} from './api.js';
import {action, age, box, count, fill, make, size, table, words} from './parts.js';

/** @typedef {import('./api.js').Destination} Destination */

const SHOWN = 50;

/** @param {Destination} row */
function title({destination, vhost, subscription}) {
    const name = destination + (vhost === '/' ? '' : ` in ${vhost}`);
    if (subscription)
        return box('', name, words('dim', ` subscription ${subscription.client_id} ${subscription.name}`));
    const canBeBrowsed = destination.startsWith('queue:') && destination !== 'queue:TandemQ.Scheduled';
    return canBeBrowsed ? make('a', {href: `#/queue?${new URLSearchParams({destination, vhost})}`}, name)
                        : name;
}

/** @param {Destination} row */
function removal({destination, vhost, subscription}) {
    if (subscription ? !subscription.durable : destination.startsWith('temp-'))
        return '';
    const name = subscription ? `the subscription ${subscription.name}` : destination;
    return action('Delete', () => `Delete ${name}, with all its messages?`, async () => {
        if (subscription)
            await call('DELETE', 'subscriptions',
                       {name: subscription.name, client_id: subscription.client_id});
        else
            await call('DELETE', 'destinations', {destination, vhost});
        return `Deleted ${name}.`;
    });
}

/** @returns {import('./parts.js').Page} */
export function destinations() {
    const list = box('card');
    const match = make('input', {type: 'search', placeholder: 'Filter by name', ariaLabel: 'Filter by name'});
    const create = action('Create', () => 'A new queue or topic:', async destination => {
        await call('PUT', 'destinations', {destination});
        return `Created ${destination}.`;
    }, 'queue:NAME or topic:NAME');
    match.oninput = () => dispatchEvent(new Event('changed'));
    return {
        nodes: [box('bar', make('h1', {}, 'Destinations'), match, create), list],
        async refresh() {
            /** @type {{total: number, destinations: Destination[]}} */
            const answer = await call('GET', 'destinations', {match: match.value, limit: 200});
            const rows = answer.destinations.map(
                row => [title(row), count(row.waiting), count(row.unacknowledged), size(row.bytes),
                        age(row.oldest_age_ms), count(row.consumers), removal(row)]);
            const heads = ['Name', 'Waiting', 'Unacknowledged', 'Size', 'Oldest', 'Consumers', ''];
            fill(list, table(heads, rows, answer.total, 'None. A destination is created by its first use.'));
        },
    };
}

/** @param {import('./api.js').Message} message */
function card(message) {
    const facts = `${new Date(message.timestamp_ms).toLocaleString()} · ${size(message.body_size)}` +
                  ` · priority ${message.priority}${message.body === undefined ? ' · shown in base64' : ''}`;
    const properties =
        Object.entries(message.properties)
            .flatMap(
                ([name,
                  value]) => [make('dt', {}, name),
                              make('dd', {}, typeof value === 'string' ? value : JSON.stringify(value))]);
    return box('card',
               box('bar', make('b', {}, `#${message.id}`), words('dim', facts),
                   message.redelivered ? words('pill warn', 'redelivered') : '',
                   message.death ? words('pill bad', message.death.reason) : ''),
               message.death ? box('', `From ${message.death.origin}: ${message.death.cause}`) : '',
               make('dl', {}, ...properties), make('pre', {}, message.body ?? message.body_base64 ?? ''));
}

/** @type {(answer: {moved: number, skipped: number, complete: boolean}) => string} */
const outcome = answer => `Moved ${count(answer.moved)}.` +
                          (answer.skipped ? ` ${count(answer.skipped)} have no queue to go back to.` : '') +
                          (answer.complete ? '' : ' It stopped before the end.');

/**
 * @param {URLSearchParams} query
 * @returns {import('./parts.js').Page}
 */
export function queue(query) {
    const place = {destination: query.get('destination') ?? '', vhost: query.get('vhost') ?? ''};
    const list = box('stack');
    const selector = make('input', {type: 'search', placeholder: 'Selector', ariaLabel: 'Selector'});
    const chosen = () => ({...place, selector: selector.value});
    const which = () =>
        selector.value ? `the waiting messages where ${selector.value}` : 'all waiting messages';
    const buttons = [
        make('button', {onclick: () => dispatchEvent(new Event('changed'))}, 'Reload'),
        action('Replay', () => `Send ${which()} back to the queues where they died?`,
               async () => outcome(await call('POST', 'replay', chosen()))),
        action('Move', () => `Move ${which()} to:`,
               async to => outcome(await call('POST', 'move', {...chosen(), to})), 'queue:NAME'),
        action('Purge', () => `Delete all waiting messages of ${place.destination}, whatever the selector?`,
               async () => `Purged ${count((await call('DELETE', 'messages', place)).purged)}.`),
    ];
    selector.onchange = () => dispatchEvent(new Event('changed'));
    return {
        nodes: [box('bar', make('h1', {}, place.destination), selector, ...buttons), list],
        isCostly: true,
        async refresh() {
            const answer = await call('GET', 'messages', {...chosen(), limit: SHOWN});
            const end = answer.complete ? 'There is no further message.' : 'Later messages are not shown.';
            fill(list, ...answer.messages.map(card), box('dim', end));
        },
    };
}
