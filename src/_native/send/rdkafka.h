/*
 * The part of librdkafka's public C API that we use, under its ABI promise. The functions are found at run
 * time, in the copy of the library that confluent-kafka has loaded.
 */
#ifndef KP_RDKAFKA_H
#define KP_RDKAFKA_H

#include <stddef.h>
#include <stdint.h>

enum { KP_QUEUE_FULL = -184, KP_PURGE_QUEUE = -152, KP_PURGE_INFLIGHT = -151 };
enum { KP_COPY = 2 };
enum { KP_V_END, KP_V_TOPIC, KP_V_RKT, KP_V_PARTITION, KP_V_VALUE, KP_V_KEY, KP_V_OPAQUE, KP_V_MSGFLAGS,
       KP_V_TIMESTAMP, KP_V_HEADER, KP_V_HEADERS };

typedef struct {
    int err;
    void *topic;
    int32_t partition;
    void *payload;
    size_t len;
    void *key;
    size_t key_len;
    int64_t offset;
    void *opaque;
} kp_message;

typedef int (*kp_on_new)(void *handle, const void *conf, void *opaque, char *problem, size_t size);
typedef int (*kp_on_message)(void *handle, kp_message *message, void *opaque);

/* Each is `rd_kafka_` and its name: result, name, parameters. */
#define KP_FUNCTIONS(EACH)                                                                                   \
    EACH(int, conf_interceptor_add_on_new, (void *, const char *, kp_on_new, void *))                        \
    EACH(int, conf_interceptor_add_on_conf_destroy, (void *, const char *, int (*)(void *), void *))         \
    EACH(int, interceptor_add_on_send, (void *, const char *, kp_on_message, void *))                        \
    EACH(int, interceptor_add_on_acknowledgement, (void *, const char *, kp_on_message, void *))             \
    EACH(int, interceptor_add_on_destroy, (void *, const char *, int (*)(void *, void *), void *))           \
    EACH(void *, topic_new, (void *, const char *, void *))                                                  \
    EACH(void, topic_destroy, (void *))                                                                      \
    EACH(int, produce, (void *, int32_t, int, const void *, size_t, const void *, size_t, void *))           \
    EACH(int, last_error, (void))                                                                            \
    EACH(int, produce_batch, (void *, int32_t, int, kp_message *, int))                                      \
    EACH(int, producev, (void *, ...))                                                                       \
    EACH(void *, headers_new, (size_t))                                                                      \
    EACH(int, header_add, (void *, const char *, ptrdiff_t, const void *, ptrdiff_t))                        \
    EACH(void, headers_destroy, (void *))                                                                    \
    EACH(void *, queue_get_main, (void *))                                                                   \
    EACH(size_t, queue_length, (void *))                                                                     \
    EACH(void, queue_destroy, (void *))                                                                      \
    EACH(int64_t, message_timestamp, (const kp_message *, int *))                                            \
    EACH(int64_t, message_latency, (const kp_message *))                                                     \
    EACH(const char *, err2str, (int))

#define KP_MEMBER(result, name, parameters) result(*name) parameters;
typedef struct {
    KP_FUNCTIONS(KP_MEMBER)
} kp_api;

#define KP_NAME(result, name, parameters) "rd_kafka_" #name " "
#define KP_FUNCTION_NAMES KP_FUNCTIONS(KP_NAME)

#endif
