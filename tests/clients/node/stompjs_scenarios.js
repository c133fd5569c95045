// stomp.js over WebSocket.
'use strict';

const assert = require('node:assert/strict');
const {Client, Versions} = require('@stomp/stompjs');
const WebSocket = require('ws');
const {Inbox, failOver, hosts, run} = require('./support');

let receipts = 0;

/** It tries the hosts in turn, as a page from loopback would. `client.welcomes` gets each CONNECTED. */
async function connect(options = {}) {
    let attempts = 0;
    const client = new Client({
        webSocketFactory: () =>
            new WebSocket(`ws://${hosts[attempts++ % hosts.length]}:61613/stomp`,
                          client.stompVersions.protocolVersions(), {origin: 'http://localhost:3000'}),
        reconnectDelay: 50,
        onStompError: (frame) => assert.fail(frame.headers.message),
        ...options,
    });
    client.welcomes = new Inbox();
    client.onConnect = client.welcomes.put;
    client.activate();
    await client.welcomes.next();
    return client;
}

/** Calls `act` with headers that ask for a receipt, and waits for that. */
function confirmed(client, act) {
    const receipt = `r${receipts++}`;
    return new Promise((resolve) => {
        client.watchForReceipt(receipt, resolve);
        act({receipt});
    });
}

async function send(client, destination, letters, headers = {}) {
    for (const body of letters)
        await confirmed(client, (receipt) => client.publish({
            destination,
            body,
            headers: {persistent: 'true', ...headers, ...receipt},
        }));
}

function subscribe(client, destination, headers) {
    const inbox = new Inbox();
    client.subscribe(destination, inbox.put, headers);
    return inbox;
}

/** In upper case if they are redelivered. */
function letters(messages) {
    return messages.map(({body, headers}) => headers.redelivered ? body.toUpperCase() : body).join('');
}

async function testEachVersionAcknowledges(name) {
    for (const version of ['1.0', '1.1', '1.2']) {
        const queue = `/queue/${name}.${version}`;
        const client = await connect({stompVersions: new Versions([version])});
        assert.equal(client.connectedVersion, version);
        await send(client, queue, 'abc');
        const messages = await subscribe(client, queue, {ack: 'client-individual'}).take(3);
        await confirmed(client, (receipt) => messages[1].ack(receipt));
        await client.deactivate();
        assert.equal(letters(await subscribe(await connect(), queue).take(2)), 'AC');
    }
}

async function testTextBytesAndHeadersArriveAsSentAlsoInSmallChunks(name) {
    const client = await connect({splitLargeFrames: true, maxWebSocketChunkSize: 1000});
    const destination = `/topic/${name}`;
    const inbox = subscribe(client, destination);
    const body = 'héllo '.repeat(20000);
    const binaryBody = Uint8Array.from({length: 70000}, (_, index) => index);
    client.publish({destination, body, headers: {odd: 'a:b\nc'}});
    client.publish({destination, binaryBody});
    client.publish({destination, body: 'plain', skipContentLengthHeader: true});
    const [text, bytes, plain] = await inbox.take(3);
    assert.deepEqual([text.body, text.headers.odd, plain.body], [body, 'a:b\nc', 'plain']);
    assert.deepEqual(bytes.binaryBody, binaryBody);
}

async function testOnlyACommittedTransactionIsDelivered(name) {
    const client = await connect();
    const [aborted, committed] = [client.begin(), client.begin()];
    await send(client, `/queue/${name}`, 'x', {transaction: aborted.id});
    await send(client, `/queue/${name}`, 'ab', {transaction: committed.id});
    aborted.abort();
    committed.commit();
    assert.equal(letters(await subscribe(client, `/queue/${name}`).take(2)), 'ab');
}

async function testHeartBeatsKeepAnIdleConnection(name) {
    const beats = new Inbox();
    const client =
        await connect({heartbeatIncoming: 1000, heartbeatOutgoing: 1000, onHeartbeatReceived: beats.put});
    await beats.take(6); // longer than the client bears silence
    await send(client, `/queue/${name}`, 'a');
    assert.deepEqual(client.welcomes.items, []);
}

async function testAFailoverIsFollowedByReconnecting(name) {
    const client = await connect({onStompError: () => {}});
    const options = {'ack': 'client', 'activemq.prefetchSize': '1'};
    await send(client, `/queue/${name}`, 'abc');
    const inbox = subscribe(client, `/queue/${name}`, options);
    (await inbox.next()).ack();
    await inbox.next();
    await failOver();
    await client.welcomes.next();
    assert.equal(letters(await subscribe(client, `/queue/${name}`).take(2)), 'Bc');
}

run({
    testEachVersionAcknowledges,
    testTextBytesAndHeadersArriveAsSentAlsoInSmallChunks,
    testOnlyACommittedTransactionIsDelivered,
    testHeartBeatsKeepAnIdleConnection,
    testAFailoverIsFollowedByReconnecting,
});
