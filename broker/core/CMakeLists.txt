tandemq_library(selector
  SOURCES selector_match.c selector_parse.c selector_scan.c
  LINKS common m)
tandemq_library(core
  SOURCES accounts.c apply.c branch.c change.c chores.c consumer.c core.c cron.c data_format.c death.c declared.c
          definitions.c destination.c dispatch.c entry.c
          evict.c expiry.c group.c inquiry.c look.c message.c names.c paging.c patterns.c producer.c queue.c reclaim.c
          references.c relay.c restore.c rights.c route.c router.c schedule.c seal.c seek.c send.c settle.c subscription.c survey.c
          sweep.c tap.c token.c transaction.c user.c headroom.c watermark.c
          catalog.c claim.c consumer_group.c item.c member.c partition.c reader.c retention.c stream.c
  LINKS selector proto common)
