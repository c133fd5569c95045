tandemq_library(nameserver SOURCES catalog.c groups.c nameserver.c redirect.c rocketmq.c watch.c
  LINKS proto_channel proto_rocketmq)
tandemq_program(tandemq-nameserver SOURCES main.c web.c
  LINKS nameserver common_http common_json common_os common_service common_options)
