// A producer without confirms and a consumer, each in a reconnect loop. They print the events of ledger.py.
'use strict';

const {setTimeout: sleep} = require('node:timers/promises');
const amqplib = require('amqplib');

const {ADDRESS, PAUSE_MS, PERIOD_MS} = process.env;
let nextNumber = 0;

function report(queue, kind, value) {
    console.log(`event ${queue} ${kind} ${process.hrtime.bigint()} ${value}`);
}

async function produce(channel, queue) {
    for (;;) {
        const number = nextNumber++;
        channel.sendToQueue(queue, Buffer.from(String(number)), {persistent: true});
        report(queue, 'sent', number);
        await sleep(Number(PERIOD_MS));
    }
}

async function consume(channel, queue) {
    const closed = new Promise(resolve => channel.on('close', resolve));
    await channel.consume(queue, message => {
        if (message === null) // the broker has cancelled the consumer
            return channel.close().catch(() => {});
        report(queue, 'received', message.content);
        channel.ack(message);
    });
    await closed;
    throw new Error('Channel closed');
}

async function reconnecting(work, queue) {
    for (;;) {
        let connection;
        try {
            connection = await amqplib.connect(`amqp://${ADDRESS}`);
            connection.on('error', () => {}); // the work fails too
            const channel = await connection.createChannel();
            await channel.assertQueue(queue);
            await work(channel, queue);
        } catch (error) {
            report(queue, 'error', error.message);
            connection?.close().catch(() => {});
        }
        await sleep(Number(PAUSE_MS));
    }
}

reconnecting(produce, 'amqplib-out');
reconnecting(consume, 'amqplib-in');
