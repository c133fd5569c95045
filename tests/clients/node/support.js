// What the scenarios share. A file of them is run as `node FILE SCENARIO HOST...`.
'use strict';

const {once} = require('node:events');

const [scenarioName, ...hosts] = process.argv.slice(2);

/** A queue of arrivals that can be awaited. */
class Inbox {
    constructor() {
        this.items = [];
        this.wake = () => {};
        this.put = (item) => {
            this.items.push(item);
            this.wake();
        };
    }

    async take(count) {
        while (this.items.length < count)
            await new Promise((resolve) => this.wake = resolve);
        return this.items.splice(0, count);
    }

    async next() {
        return (await this.take(1))[0];
    }
}

/** Returns once test_node.py has killed the master and the pair is whole again. */
async function failOver() {
    console.log('fail over');
    await once(process.stdin, 'data');
}

/** Gives the scenario a name for its destinations. Only its end, not an idle event loop, prints "passed". */
async function run(scenarios) {
    await scenarios[scenarioName](`node${process.pid}`);
    process.stdout.write('passed\n', () => process.exit(0));
}

module.exports = {
    Inbox,
    failOver,
    hosts,
    run
};
