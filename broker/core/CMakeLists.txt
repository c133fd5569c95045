# A part links only what is below it.
tandemq_library(core_base LINKS model
  SOURCES base/base.c base/drops.c)
tandemq_library(core_checkpoint LINKS core_base
  SOURCES checkpoint/message.c checkpoint/payloads.c checkpoint/references.c checkpoint/rows.c)
tandemq_library(core_access LINKS core_checkpoint
  SOURCES access/accounts.c)
tandemq_library(core_producer LINKS core_access
  SOURCES producer/producer.c producer/token.c producer/watermark.c)
tandemq_library(core_queue LINKS core_producer
  SOURCES queue/change.c queue/death.c queue/declared.c queue/describe.c queue/destination.c queue/entry.c
          queue/evict.c queue/expiry.c queue/paging.c queue/pardons.c queue/queue.c queue/records.c
          queue/rights.c queue/seal.c queue/seek.c queue/span.c queue/subscription.c queue/trim.c)
tandemq_library(core_stream LINKS core_queue
  SOURCES stream/assignment.c stream/consumer_group.c stream/item.c stream/member.c stream/partition.c
          stream/reader.c stream/retention.c stream/stream.c)
tandemq_library(core_exchange LINKS core_stream
  SOURCES exchange/binding.c exchange/exchange.c exchange/header_index.c)
tandemq_library(core_dispatch LINKS core_exchange
  SOURCES dispatch/attachment.c dispatch/browse.c dispatch/consumer.c dispatch/deletion.c dispatch/dispatch.c
          dispatch/message_group.c dispatch/relay.c dispatch/scan.c dispatch/subscriber.c dispatch/take_back.c)
tandemq_library(core_transaction LINKS core_dispatch
  SOURCES transaction/branch.c transaction/seal.c transaction/settle.c transaction/transaction.c)
tandemq_library(core_routing LINKS core_transaction
  SOURCES routing/cron.c routing/rerouting.c routing/route.c routing/schedule.c routing/send.c)
tandemq_library(core LINKS core_routing
  SOURCES apply.c core.c definitions.c memory.c restore.c stats.c sweep.c)
