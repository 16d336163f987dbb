/* Queues a record on librdkafka's handle. With no opaque, confluent-kafka leaves its report alone. */
#ifndef KP_DIRECT_H
#define KP_DIRECT_H

#include "ledger.h"
#include "rdkafka.h"

/* Returns librdkafka's error code. The record is copied, and `headers`, which may be NULL, are taken over. */
static inline int kp_produce(const kp_api *rd, void *handle, kp_ledger *ledger, int32_t partition, const void *key,
                             size_t key_size, const void *value, size_t value_size, int64_t timestamp,
                             void *headers) {
    if (!timestamp && !headers) /* which spares it the parsing, and a reference to the topic */
        return rd->produce(ledger->topic, partition, KP_COPY, value, value_size, key, key_size, NULL) ? rd->last_error()
                                                                                                     : 0;
    int error = rd->producev(handle, KP_V_RKT, ledger->topic, KP_V_PARTITION, partition, KP_V_MSGFLAGS, KP_COPY,
                             KP_V_KEY, key, key_size, KP_V_VALUE, value, value_size, KP_V_TIMESTAMP, timestamp,
                             KP_V_HEADERS, headers, KP_V_END);
    if (error && headers)
        rd->headers_destroy(headers);
    return error;
}

/*
 * Reads the clock once. After a full queue it refuses the rest, and each message has its `err`. They are for one
 * partition, since with one each, librdkafka would never free those that the topic's state makes it refuse.
 */
static inline int kp_produce_many(const kp_api *rd, kp_ledger *ledger, int32_t partition, kp_message *messages,
                                  int count) {
    return rd->produce_batch(ledger->topic, partition, KP_COPY, messages, count);
}

#endif
