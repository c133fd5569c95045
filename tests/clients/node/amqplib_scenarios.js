'use strict';

const assert = require('node:assert/strict');
const {once} = require('node:events');
const amqp = require('amqplib');
const {Inbox, failOver, hosts, run} = require('./support');

/** To the first host that accepts. */
async function connect(query = '') {
    for (const host of hosts.slice(0, -1)) {
        try {
            return await amqp.connect(`amqp://${host}${query}`);
        } catch (error) {
            assert.equal(error.code, 'ECONNREFUSED');
        }
    }
    return amqp.connect(`amqp://${hosts.at(-1)}${query}`);
}

async function openChannel(query) {
    return (await connect(query)).createConfirmChannel();
}

async function consume(channel, queue, options) {
    const inbox = new Inbox();
    await channel.consume(queue, inbox.put, options);
    return inbox;
}

function send(channel, queue, letters) {
    for (const letter of letters)
        channel.sendToQueue(queue, Buffer.from(letter), {persistent: true});
    return channel.waitForConfirms();
}

/** In upper case if they are redelivered. */
function letters(messages) {
    return messages.map(({content, fields}) => fields.redelivered ? `${content}`.toUpperCase() : content)
        .join('');
}

async function testPropertiesAndALargeBodyArriveAsSent(name) {
    const channel = await openChannel('?frameMax=8192');
    const headers = {byte: 5, short: 300, int: 70000, long: 2 ** 40, real: 1.5, flag: true, none: null};
    Object.assign(headers, {text: 'é', data: Buffer.from([0, 255]), list: [1, 'a'], table: {k: 'v'}});
    const sent =
        {headers, contentType: 'a/b', correlationId: 'c', messageId: 'm', priority: 3, timestamp: 1234};
    const body = Buffer.alloc(300000, 'abcdefg');
    await channel.assertExchange(name, 'topic');
    await channel.assertQueue(name, {messageTtl: 60000, maxLength: 5});
    await channel.bindQueue(name, name, 'a.*');
    channel.publish(name, 'a.b', body, sent);
    const got = await (await consume(channel, name)).next();
    assert.deepEqual(got.content, body);
    for (const key of Object.keys(sent))
        assert.deepEqual(got.properties[key], sent[key]);
}

async function testAWorkQueueKeepsToItsPrefetchAndRequeues(name) {
    const channel = await openChannel();
    await channel.assertQueue(name);
    await send(channel, name, 'abcde');
    await channel.prefetch(2);
    const inbox = await consume(channel, name);
    const first = await inbox.take(2);
    assert.equal((await channel.checkQueue(name)).messageCount, 3);
    channel.nackAll();
    const second = await inbox.take(2);
    channel.ackAll();
    assert.deepEqual([first, second, await inbox.take(2)].map(letters), ['ab', 'AB', 'cd']);
}

async function testARequestGetsADirectReply(name) {
    const [asker, server] = [await openChannel(), await openChannel()];
    await server.assertQueue(name);
    const replies = await consume(asker, 'amq.rabbitmq.reply-to', {noAck: true});
    asker.sendToQueue(name, Buffer.from('q'), {replyTo: 'amq.rabbitmq.reply-to', correlationId: '7'});
    const {replyTo, correlationId} = (await (await consume(server, name)).next()).properties;
    server.sendToQueue(replyTo, Buffer.from('a'), {correlationId});
    const reply = await replies.next();
    assert.deepEqual([letters([reply]), reply.properties.correlationId], ['a', '7']);
}

async function testReturnsCancelsAndErrorsAreReported(name) {
    const channel = await openChannel();
    channel.sendToQueue(name, Buffer.from('lost'), {mandatory: true});
    assert.equal((await once(channel, 'return'))[0].fields.replyCode, 312);
    await channel.assertQueue(name);
    const inbox = await consume(channel, name);
    await channel.deleteQueue(name);
    assert.equal(await inbox.next(), null);
    channel.on('error', () => {});
    await assert.rejects(channel.checkQueue(name), {code: 404, message: /NOT_FOUND - no queue/});
}

async function testAFailoverKeepsWhatWasConfirmedAndNotAcknowledged(name) {
    const connection = await connect();
    const closed = new Promise((resolve) => connection.on('error', () => {}).on('close', resolve));
    const before = await connection.createConfirmChannel();
    await before.assertQueue(name);
    await send(before, name, 'abc');
    before.ack(await before.get(name));
    await before.get(name);
    await failOver();
    await closed;
    assert.equal(letters(await (await consume(await openChannel(), name)).take(2)), 'Bc');
}

run({
    testPropertiesAndALargeBodyArriveAsSent,
    testAWorkQueueKeepsToItsPrefetchAndRequeues,
    testARequestGetsADirectReply,
    testReturnsCancelsAndErrorsAreReported,
    testAFailoverKeepsWhatWasConfirmedAndNotAcknowledged,
});
