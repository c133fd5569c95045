tandemq_library(core
  SOURCES apply.c consumer.c core.c paging.c persist.c producer.c queue.c transaction.c
  LINKS proto common)
