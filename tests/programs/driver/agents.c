// Prints each GPU's compute units, once a barrier has passed through a queue of its own.
#include <assert.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <stdio.h>

static hsa_status_t try_agent(hsa_agent_t agent, void *unused)
{
    hsa_device_type_t type;
    assert(!hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    if (type != HSA_DEVICE_TYPE_GPU)
        return HSA_STATUS_SUCCESS;
    hsa_queue_t *queue;
    assert(!hsa_queue_create(agent, 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, &queue));
    hsa_signal_t done;
    assert(!hsa_signal_create(1, 0, NULL, &done));
    hsa_queue_store_write_index_relaxed(queue, 1);
    hsa_barrier_and_packet_t *packet = queue->base_address;
    packet->completion_signal = done;
    __atomic_store_n(&packet->header, HSA_PACKET_TYPE_BARRIER_AND, __ATOMIC_RELEASE);
    hsa_signal_store_screlease(queue->doorbell_signal, 0);
    while (hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, -1, HSA_WAIT_STATE_BLOCKED))
        continue;
    uint32_t units;
    assert(!hsa_agent_get_info(agent, (int)HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT, &units));
    printf("%u\n", units);
    return hsa_queue_destroy(queue);
}

int main(void)
{
    return hsa_init() || hsa_iterate_agents(try_agent, NULL);
}
