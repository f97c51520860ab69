/* Clusters: blocks of workgroups that run at the same time, and have a barrier. */
#include "wave.h"

enum { FIELD_BITS = 4 }; /* in TTMP6: the workgroup's place, the last place, the last number */

void clusters_start(struct dispatch *dispatch)
{
    if (dispatch->clusters)
        munmap(dispatch->clusters, dispatch->cluster_count * sizeof *dispatch->clusters);
    uint32_t members = cluster_members(&dispatch->launch);
    dispatch->cluster_count = members > 1 ? dispatch->total / members : 0;
    dispatch->clusters = dispatch->cluster_count
                             ? map_pages(dispatch->cluster_count * sizeof *dispatch->clusters)
                             : NULL;
}

/* Workgroups are claimed in the grid's order, and those of a cluster must start one after another.
 * So the nth that is claimed becomes the nth in the order of the clusters. */
void cluster_enter(const struct dispatch *dispatch, struct workgroup *workgroup)
{
    const uint32_t *counts = dispatch->workgroups, *size = dispatch->launch.cluster;
    uint32_t *id = workgroup->id, members = cluster_members(&dispatch->launch);
    uint64_t number = id[0] + counts[0] * (id[1] + (uint64_t)counts[1] * id[2]);
    uint64_t cluster = number / members, member = number % members;
    workgroup->barriers.is_in_use = true;
    workgroup->barriers.cluster_members = members;
    workgroup->barriers.cluster = &dispatch->clusters[cluster];
    workgroup->place_in_cluster = (members - 1) << 6 * FIELD_BITS;
    for (int axis = 0; axis < 3; axis++) {
        uint32_t clusters = counts[axis] / size[axis], place = member % size[axis];
        workgroup->cluster_id[axis] = cluster % clusters;
        id[axis] = cluster % clusters * size[axis] + place;
        workgroup->place_in_cluster |= (place | (size[axis] - 1) << 3 * FIELD_BITS)
                                       << axis * FIELD_BITS;
        cluster /= clusters;
        member /= size[axis];
    }
}
