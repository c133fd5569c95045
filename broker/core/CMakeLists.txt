tandemq_library(selector
  SOURCES like.c selector_match.c selector_parse.c selector_scan.c
  LINKS common m)
tandemq_library(core
  SOURCES accounts.c apply.c branch.c browse.c catalog.c change.c chores.c claim.c consumer.c consumer_group.c core.c
          conventions.c settings.c cron.c data_format.c death.c declared.c definitions.c destination.c dispatch.c drops.c entry.c evict.c
          expiry.c group.c header_index.c inquiry.c item.c look.c member.c message.c names.c
          paging.c pardons.c partition.c patterns.c payloads.c producer.c queue.c reader.c reclaim.c references.c relay.c restore.c retention.c
          rights.c route.c router.c schedule.c seal.c seek.c send.c settle.c span.c stream.c subscription.c
          survey.c sweep.c tap.c token.c transaction.c user.c value.c watermark.c
  LINKS selector proto common)
