/* The control verbs that the debugging tools export, each around the provider's work that is named here. */
#pragma once

#include <infiniband/verbs.h>

__typeof__(ibv_get_device_list) provider_get_device_list;
__typeof__(ibv_open_device) provider_open_device;
__typeof__(ibv_import_device) provider_import_device;
__typeof__(ibv_close_device) provider_close_device;
__typeof__(ibv_query_device) provider_query_device;
__typeof__(ibv_query_port) provider_query_port;
__typeof__(ibv_query_gid) provider_query_gid;
__typeof__(ibv_query_pkey) provider_query_pkey;
__typeof__(ibv_get_async_event) provider_get_async_event;
__typeof__(ibv_alloc_pd) provider_alloc_pd;
__typeof__(ibv_dealloc_pd) provider_dealloc_pd;
__typeof__(ibv_rereg_mr) provider_rereg_mr;
__typeof__(ibv_dereg_mr) provider_dereg_mr;
__typeof__(ibv_create_comp_channel) provider_create_comp_channel;
__typeof__(ibv_destroy_comp_channel) provider_destroy_comp_channel;
__typeof__(ibv_get_cq_event) provider_get_cq_event;
__typeof__(ibv_create_cq) provider_create_cq;
__typeof__(ibv_resize_cq) provider_resize_cq;
__typeof__(ibv_destroy_cq) provider_destroy_cq;
__typeof__(ibv_create_srq) provider_create_srq;
__typeof__(ibv_modify_srq) provider_modify_srq;
__typeof__(ibv_query_srq) provider_query_srq;
__typeof__(ibv_destroy_srq) provider_destroy_srq;
__typeof__(ibv_create_qp) provider_create_qp;
__typeof__(ibv_modify_qp) provider_modify_qp;
__typeof__(ibv_query_qp) provider_query_qp;
__typeof__(ibv_destroy_qp) provider_destroy_qp;
__typeof__(ibv_attach_mcast) provider_attach_mcast;
__typeof__(ibv_detach_mcast) provider_detach_mcast;
__typeof__(ibv_create_ah) provider_create_ah;
__typeof__(ibv_create_ah_from_wc) provider_create_ah_from_wc;
__typeof__(ibv_destroy_ah) provider_destroy_ah;
__typeof__(ibv_reg_mr_iova2) provider_reg_mr;
