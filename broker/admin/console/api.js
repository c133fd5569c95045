// The broker's API, as openapi.json describes it.

/**
 * @typedef {{name: string, host: string}} Member
 * @typedef {{version: string, user: string, name: string, group: string, role: string, state: string, detail:
 * string, remedy: string, serving: boolean, in_sync: boolean, disk_low: boolean, master: ?Member, slave:
 * ?Member, nameservers: {address: string, reachable: boolean}[], epoch: number, replication_lag_bytes:
 * number, messages: number, message_bytes: number, arrived: number, departed: number, commits: number,
 *     commit_us: number, connections: number, disk_free_bytes: number,
 *     scrub: {percent: number, damaged: boolean}}} Status
 * @typedef {{destination: string, vhost: string, waiting: number, unacknowledged: number, bytes: number,
 *     subscription: ?{name: string, client_id: string, durable: boolean}, consumers: number,
 *     oldest_age_ms: ?number}} Destination
 * @typedef {{destination: string, partitions: number, messages: number, bytes: number, keep_ms: number,
 *     keep_bytes: number, consumer_groups: number, lag: number}} Stream
 * @typedef {{partition: number, first: number, next: number, bytes: number, oldest_age_ms: ?number}}
 * Partition
 * @typedef {{name: string, lag: number, offsets: (?number)[]}} ConsumerGroup
 * @typedef {{id: string, redelivered: boolean, priority: number, timestamp_ms: number, body?: string,
 *     body_base64?: string, body_size: number, properties: Record<string, unknown>,
 *     death: ?{reason: string, origin: string, cause: string}}} Message
 * @typedef {{peer: string, destination: string, unacknowledged: number, waiting: number,
 *     oldest_age_ms: ?number}} Consumer
 * @typedef {{id: number, protocol: string, peer: string, user: ?string, tls: boolean,
 *     age_ms: number, bytes_in: number, bytes_out: number,
 *     unsent_bytes: number, held_back: boolean}} Connection
 */

/** The broker wants a login, or another one. */
export class LoginNeeded extends Error {}

/**
 * The credentials stay with this tab. A browser never adds them to a request by itself, as it would a cookie.
 * @param {string} user
 * @param {string} password
 */
export function logIn(user, password) {
    const bytes = new TextEncoder().encode(`${user}:${password}`);
    sessionStorage.setItem('login', `Basic ${btoa(String.fromCharCode(...bytes))}`);
}

export const logOut = () => sessionStorage.removeItem('login');
export const isLoggedIn = () => sessionStorage.getItem('login') !== null;

/**
 * Empty parameters are left out. It throws the broker's own words.
 * @param {string} method
 * @param {string} path
 * @param {Record<string, string|number>} parameters
 * @returns {Promise<any>}
 */
export async function call(method, path, parameters = {}) {
    const given = Object.entries(parameters).filter(([, value]) => value !== '');
    const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
    const aborter = new AbortController();
    const timer = method === 'GET' ? setTimeout(() => aborter.abort(), 30000) : 0;
    const login = sessionStorage.getItem('login');
    const headers = {'X-Requested-With': 'console', ...(login ? {Authorization: login} : {})};
    const response =
        await fetch(`api/v1/${path}?${query}`, {method, headers, signal: aborter.signal}).catch(() => null);
    clearTimeout(timer);
    if (!response)
        throw new Error('The broker does not answer.');
    const answer = await response.json();
    if (response.status === 401 || response.status === 429) {
        logOut();
        throw new LoginNeeded(login ? answer.error : '');
    }
    if (!response.ok)
        throw new Error(answer.error);
    return answer;
}
