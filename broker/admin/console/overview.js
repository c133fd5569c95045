// The group, its figures, and charts of them since the console was opened.
import {call} from './api.js';
import {action, box, count, fill, make, size, words} from './parts.js';

/** @typedef {import('./api.js').Status} Status */

const POINTS = 90;

/** @type {Record<string, number>[]} */
const points = [];
/** @type {?{status: Status, ms: number}} */
let previous = null;

/** @param {Status} status */
export function record(status) {
    const ms = performance.now();
    if (previous && ms - previous.ms < 500)
        return;
    if (previous) {
        const before = previous.status;
        const seconds = (ms - previous.ms) / 1000;
        points.push({
            in : Math.max(status.arrived - before.arrived, 0) / seconds,
            out: Math.max(status.departed - before.departed, 0) / seconds,
            messages: status.messages,
            ms: Math.max(status.commit_us - before.commit_us, 0) /
                    Math.max(status.commits - before.commits, 1) / 1000,
        });
        points.splice(0, points.length - POINTS);
    }
    previous = {status, ms};
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 */
function shape(tag, attributes) {
    const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
    Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
    return element;
}

/**
 * @param {string} title
 * @param {string[]} keys
 */
function chart(title, keys) {
    const highest = Math.max(1, ...points.flatMap(point => keys.map(key => point[key])));
    const step = 10 ** Math.floor(Math.log10(highest));
    const top = Math.ceil(highest / step) * step;
    const width = Math.max(points.length - 1, 1);
    const svg = shape('svg', {class: 'chart', viewBox: `0 0 ${width} 100`, preserveAspectRatio: 'none'});
    const legend = box('bar');
    keys.forEach((key, i) => {
        const tone = ['first', 'second'][i];
        const line = points.map((point, x) => `${x},${99 - 98 * point[key] / top}`).join(' ');
        svg.append(shape('polygon', {class: tone, points: `0,100 ${line} ${points.length - 1},100`}),
                   shape('polyline', {class: tone, points: line}));
        legend.append(words(`figure ${tone}`, count(points.at(-1)?.[key] ?? 0)), words('dim', key));
    });
    return box('card', make('h2', {}, title), legend, svg, box('dim', `scale 0 to ${count(top)}`));
}

/**
 * @param {string} role
 * @param {?import('./api.js').Member} member
 * @param {string} tone
 */
function node(role, member, tone) {
    return member ? box(`node ${tone}`, role, make('b', {}, member.name), words('dim', member.host))
                  : box('node absent dim', role, make('b', {}, 'none'), 'one copy, no failover');
}

/** @param {Status} status */
function picture(status) {
    if (status.nameservers.length === 0)
        return [box('pair', node('runs alone', {name: status.name, host: 'one copy, no failover'}, 'good'))];
    const tone = status.in_sync ? 'good' : 'warn';
    const link = status.in_sync ? `in sync, ${size(status.replication_lag_bytes)} on the way` : 'not in sync';
    const nameservers =
        status.nameservers.map(each => words(`pill ${each.reachable ? 'good' : 'bad'}`,
                                             each.address + (each.reachable ? '' : ' is down')));
    return [
        box('pair',
            node('master', status.master, status.serving || status.role === 'slave' ? 'good' : 'warn'),
            box(`link ${tone}`, link), node('slave', status.slave, tone)),
        box('bar centred', words('dim', 'name servers'), ...nameservers),
    ];
}

/** @type {(title: string, value: string, tone?: string) => HTMLElement} */
const figure = (title, value, tone = '') => box('card', make('h2', {}, title), box(`figure ${tone}`, value));

/** @returns {import('./parts.js').Page} */
export function overview() {
    const [title, group, figures, charts] = [make('h1'), box('card'), box('grid'), box('grid wide')];
    const switchover = action(
        'Switch over',
        () =>
            'Make the slave the master? Clients are disconnected and reconnect to it. Nothing confirmed is lost.',
        async () => (await call('POST', 'switchover')).result);
    return {
        nodes: [box('bar', title, switchover), group, figures, charts],
        refresh(status) {
            title.textContent = status.group ? `Group ${status.group}` : `Broker ${status.name}`;
            switchover.disabled = !status.serving || !status.in_sync;
            fill(group, ...picture(status));
            fill(figures, figure('Epoch', count(status.epoch)),
                 figure('Connections', count(status.connections)),
                 figure('Stored', size(status.message_bytes)),
                 figure('Free disk', size(status.disk_free_bytes), status.disk_low ? 'bad' : ''),
                 figure('Scrub', status.scrub.damaged ? 'damaged' : `${status.scrub.percent}%`,
                        status.scrub.damaged ? 'bad' : ''));
            fill(charts, chart('Messages a second', ['in', 'out']), chart('Backlog', ['messages']),
                 chart('Time to confirm', ['ms']));
        },
    };
}
