// What the pages are built from. Text only ever becomes text nodes.

/**
 * A page's `refresh` is called every few seconds, or with `isCostly` only when the user has done something.
 * @typedef {{nodes: Node[], isCostly?: boolean,
 *     refresh: (status: import('./api.js').Status) => Promise<void>|void}} Page
 * @typedef {Node|string} Child
 */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 */
export function make(tag, properties = {}, ...children) {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
}

/** @type {(className: string, ...children: Child[]) => HTMLElement} */
export const box = (className, ...children) => make('div', {className}, ...children);

/** @type {(className: string, text: string) => HTMLElement} */
export const words = (className, text) => make('span', {className}, text);

/** @type {(number: number) => string} */
export const count = number => number.toLocaleString('en', {maximumFractionDigits: number < 10 ? 2 : 0});

/** @param {number} bytes */
export function size(bytes) {
    const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
    return `${count(bytes / 1024 ** power)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

/** @param {?number} ms */
export function age(ms) {
    /** @type {[number, string][]} */
    const units = [[86400e3, 'd'], [3600e3, 'h'], [60e3, 'min'], [1e3, 's']];
    if (ms === null)
        return '–';
    const [length, name] = units.find(([length]) => ms >= 2 * length) ?? [1, 'ms'];
    return `${Math.floor(ms / length)} ${name}`;
}

/**
 * Leaves a part alone if nothing in it has changed, so that text stays selected.
 * @param {Element} parent
 * @param {Node[]} children
 */
export function fill(parent, ...children) {
    const old = parent.childNodes;
    if (old.length !== children.length || children.some((child, i) => !child.isEqualNode(old[i])))
        parent.replaceChildren(...children);
}

/**
 * @param {string[]} heads
 * @param {Child[][]} rows
 * @param {number} total of which the rows are the first
 * @param {string} ifEmpty
 */
export function table(heads, rows, total, ifEmpty) {
    if (rows.length === 0)
        return box('dim', ifEmpty);
    const head = make('tr', {}, ...heads.map(text => make('th', {}, text)));
    const body = rows.map(cells => make('tr', {}, ...cells.map(cell => make('td', {}, cell))));
    const rest = total > rows.length ? box('dim', `and ${count(total - rows.length)} more`) : '';
    return box('', make('table', {}, head, ...body), rest);
}

/** @param {string} text */
export function tell(text) {
    const notice = /** @type {HTMLElement} */ (document.getElementById('notice'));
    notice.textContent = text;
    notice.hidden = false;
    clearTimeout(Number(notice.dataset.timer));
    notice.dataset.timer = String(setTimeout(() => notice.hidden = true, 8000));
}

/**
 * A button that asks first, then acts and tells the result.
 * @param {string} label
 * @param {() => string} question
 * @param {(input: string) => Promise<string>} act
 * @param {string} [placeholder] asks for a line of text too
 */
export function action(label, question, act, placeholder) {
    const button = make('button', {type: 'button'}, label);
    button.onclick = () => {
        const input = make('input', {placeholder, ariaLabel: placeholder, required: true});
        const cancel = make('button', {type: 'button', autofocus: !placeholder}, 'Cancel');
        const buttons = box('bar', cancel, make('button', {className: 'primary', value: 'yes'}, label));
        const form = make('form', {method: 'dialog', className: 'stack'}, make('p', {}, question()),
                          placeholder ? input : '', buttons);
        const dialog = document.body.appendChild(make('dialog', {}, form));
        cancel.onclick = () => dialog.close();
        dialog.onclose = async () => {
            dialog.remove();
            if (dialog.returnValue !== 'yes')
                return;
            tell('Working…');
            tell(await act(input.value).catch(error => error.message));
            dispatchEvent(new Event('changed'));
        };
        dialog.showModal();
    };
    return button;
}
