tandemq_library(openwire_codec
  SOURCES ack_rules.c decode.c dispatched.c encode.c java_text.c layouts.c primitives.c replay.c
  LINKS common)
tandemq_library(protocol_openwire
  SOURCES acks.c advisories.c answers.c commands.c consuming.c flow.c outgoing.c reset.c scheduling.c sending.c
          sessions.c stored.c to_native.c transactions.c transport.c
  LINKS openwire_codec protocol_formats proto_channel)
