tandemq_library(amqp_codec SOURCES fields.c methods.c LINKS common)
tandemq_library(protocol_amqp
  SOURCES channel.c connection.c consuming.c content.c convert.c declarations.c exchanges.c publication.c
          publishing.c queues.c settling.c transport.c
  LINKS amqp_codec protocol_formats)
