tandemq_library(model
  SOURCES conventions.c message.c names.c patterns.c properties.c settings.c user.c value.c
  LINKS selector proto common)
