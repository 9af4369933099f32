<clickhouse>
  <path>{{html .Dir}}/data/</path>
  <listen_host>{{html .Host}}</listen_host>
  <tcp_port>0</tcp_port>
  <http_port>0</http_port>
  <default_database>{{.Prefix}}terminal</default_database>
  <custom_local_disks_base_directory>{{html .Dir}}/</custom_local_disks_base_directory>
  <!-- Definitions are read back from the engine, and must come with any keys that they hold. Only admin may. -->
  <display_secrets_in_show_and_select>1</display_secrets_in_show_and_select>
  <max_table_size_to_drop>0</max_table_size_to_drop>
  <max_partition_size_to_drop>0</max_partition_size_to_drop>
  {{.Server}}
  {{- range $name, $value := .ServerLimits}}
  <{{$name}}>{{$value}}</{{$name}}>
  {{- end}}
  <!-- The limit is for what this process holds. Its control group also has computed in it, and perhaps other nodes. -->
  <memory_worker_use_cgroup>0</memory_worker_use_cgroup>
  <memory_worker_dynamic_hard_limit>0</memory_worker_dynamic_hard_limit>
  <!-- Freed pages count until they are returned, so that must begin well below the limit. -->
  <memory_worker_purge_total_memory_threshold_ratio>0.6</memory_worker_purge_total_memory_threshold_ratio>
  <!-- The node keeps memory spare for growth. A guess at it would fail small queries beside a large one. -->
  <memory_worker_rss_speculative_reserve_ratio>0</memory_worker_rss_speculative_reserve_ratio>
  <users_to_ignore_early_memory_limit_check>{{.Admin}}</users_to_ignore_early_memory_limit_check>
  <!-- These caches know a file by its address alone, and would give one user's columns and row counts to another. -->
  <schema_inference_cache_max_elements_for_s3>0</schema_inference_cache_max_elements_for_s3>
  <schema_inference_cache_max_elements_for_url>0</schema_inference_cache_max_elements_for_url>
  <schema_inference_cache_max_elements_for_azure>0</schema_inference_cache_max_elements_for_azure>
  <page_cache_max_size>0</page_cache_max_size>
  <!-- s3() must never borrow the node's own access to the cluster's bucket. -->
  <s3><use_environment_credentials>false</use_environment_credentials></s3>
  <!-- The engine may not read the system's authorities, so it has a copy. It checks a server's name only if told to,
       and on loopback only if strict. -->
  <openSSL><client>
    <caConfig>{{html .Dir}}/authorities.pem</caConfig>
    <loadDefaultCAFile>false</loadDefaultCAFile>
    <verificationMode>strict</verificationMode>
    <extendedVerification>true</extendedVerification>
    <invalidCertificateHandler><name>RejectCertificateHandler</name></invalidCertificateHandler>
    <disableProtocols>sslv2,sslv3,tlsv1,tlsv1_1</disableProtocols>
  </client></openSSL>
  <access_control_improvements>
    <select_from_system_db_requires_grant>true</select_from_system_db_requires_grant>
    <select_from_information_schema_requires_grant>true</select_from_information_schema_requires_grant>
    <table_engines_require_grant>true</table_engines_require_grant>
  </access_control_improvements>

  <users_config>{{html .Dir}}/config.xml</users_config>
  <profiles>
    <default>
      <!-- A server's defaults, where `clickhouse local` has others. -->
      <implicit_select>0</implicit_select>
      <allow_introspection_functions>0</allow_introspection_functions>
      <storage_file_read_method>pread</storage_file_read_method>
      {{- range $name, $value := .Profile}}
      <{{$name}}>{{$value}}</{{$name}}>
      {{- end}}
      <!-- An insert must be in its scratch table when the engine replies. -->
      <async_insert>0</async_insert>
      <cancel_http_readonly_queries_on_client_close>1</cancel_http_readonly_queries_on_client_close>
      <!-- computed pauses an insert's data while S3 catches up, and a slow client pauses a result. -->
      <http_receive_timeout>3600</http_receive_timeout>
      <http_send_timeout>3600</http_send_timeout>
      <!-- A node that is only busy can miss the engine's fixed 5 s for a first answer, when other nodes' rows are out already.
           Further tries outlast that. A node that has failed is computed's to route around, and it does not wait for them. -->
      <connections_with_failover_max_tries>3</connections_with_failover_max_tries>
      <use_hedged_requests>0</use_hedged_requests>
      <!-- It knows a footer by path and ETag, which any server can claim. Only Iceberg tables use it, through their relay. -->
      <use_parquet_metadata_cache>0</use_parquet_metadata_cache>
      <s3_retry_attempts>2</s3_retry_attempts>
      <!-- The door refuses these with a reason. The constraints catch what it cannot see. -->
      <allow_settings_after_format_in_insert>0</allow_settings_after_format_in_insert>
      <format_schema_source>string</format_schema_source>
      <constraints>
        <allow_settings_after_format_in_insert><const/></allow_settings_after_format_in_insert>
        <async_insert><const/></async_insert>
        <format_schema_source><const/></format_schema_source>
        <format_template_resultset><const/></format_template_resultset>
        <format_template_row><const/></format_template_row>
        <input_format_record_errors_file_path><const/></input_format_record_errors_file_path>
        <output_format_schema><const/></output_format_schema>
      </constraints>
    </default>
    <!-- Not in default: a user may ask for that profile, which must not replace lower limits. -->
    <limited>
      <profile>default</profile>
      {{- range $name, $value := .QueryLimits}}
      <{{$name}}>{{$value}}</{{$name}}>
      {{- end}}
    </limited>
    <inside>
      <profile>limited</profile>
      <constraints><format_avro_schema_registry_url><const/></format_avro_schema_registry_url></constraints>
    </inside>
    <terminal>
      <max_sessions_for_user>1</max_sessions_for_user>
    </terminal>
    <admin>
      <profile>default</profile>
      <log_queries>0</log_queries>
      <format_display_secrets_in_show_and_select>1</format_display_secrets_in_show_and_select>
      <!-- Snapshots and scratch databases are dropped in any order. -->
      <check_table_dependencies>0</check_table_dependencies>
      <max_query_size>268435456</max_query_size>
      <max_ast_elements>100000000</max_ast_elements>
      <max_expanded_ast_elements>100000000</max_expanded_ast_elements>
      <!-- A table's definition was checked under its author's settings, and must load as it stands. -->
      <flatten_nested>0</flatten_nested>
      <allow_materialized_view_with_bad_select>1</allow_materialized_view_with_bad_select>
      <allow_experimental_alias_table_engine>1</allow_experimental_alias_table_engine>
      <allow_experimental_codecs>1</allow_experimental_codecs>
      <allow_experimental_funnel_functions>1</allow_experimental_funnel_functions>
      <allow_experimental_hash_functions>1</allow_experimental_hash_functions>
      <allow_experimental_nlp_functions>1</allow_experimental_nlp_functions>
      <allow_experimental_time_series_aggregate_functions>1</allow_experimental_time_series_aggregate_functions>
      <allow_experimental_nullable_tuple_type>1</allow_experimental_nullable_tuple_type>
      <allow_suspicious_codecs>1</allow_suspicious_codecs>
      <allow_suspicious_fixed_string_types>1</allow_suspicious_fixed_string_types>
      <allow_suspicious_indices>1</allow_suspicious_indices>
      <allow_suspicious_low_cardinality_types>1</allow_suspicious_low_cardinality_types>
      <allow_suspicious_primary_key>1</allow_suspicious_primary_key>
      <allow_suspicious_ttl_expressions>1</allow_suspicious_ttl_expressions>
      <allow_suspicious_variant_types>1</allow_suspicious_variant_types>
    </admin>
  </profiles>
  <users>
    <!-- The session on the terminal must be this user, without a password. It takes the only session allowed. -->
    <default>
      <password/>
      <networks><ip>127.0.0.1</ip></networks>
      <profile>terminal</profile>
      <grants><query>GRANT SYSTEM LISTEN ON *.*</query></grants>
    </default>
    <{{.Admin}}>
      <password>{{.AdminPassword}}</password>
      <networks><ip>::/0</ip></networks>
      <profile>admin</profile>
      <grants><query>GRANT ALL ON *.*</query></grants>
    </{{.Admin}}>
    {{- range $user, $password := .Users}}
    <{{$user}}>
      <password>{{$password}}</password>
      <networks><ip>::/0</ip></networks>
      <profile>{{if eq $user $.Outside}}limited{{else}}inside{{end}}</profile>
      <grants>
        <query>GRANT SELECT, SHOW, dictGet ON {{$.Prefix}}*.*</query>
        <query>GRANT INSERT, CREATE TABLE, CREATE VIEW, CREATE DICTIONARY, ALTER TABLE, OPTIMIZE ON {{$.Scratch}}*.*</query>
        <query>GRANT CREATE TEMPORARY TABLE ON *.*</query>
        <!-- For SHOW INDEXES. The door lets nothing else read it. -->
        <query>GRANT SELECT ON system.data_skipping_indices</query>
        {{- range $.SystemTables}}
        <query>GRANT SELECT ON system.{{.}}</query>
        {{- end}}
        {{- range $.TableEngines}}
        <query>GRANT TABLE ENGINE ON {{.}}</query>
        {{- end}}
        {{- if eq $user $.Outside}}
        <query>GRANT S3, URL, REMOTE, AZURE, MYSQL, POSTGRES ON *.*</query>
        {{- end}}
      </grants>
    </{{$user}}>
    {{- end}}
  </users>
</clickhouse>
