openapi: 3.1.0
info:
  title: Sfumato
  version: "1"
  description: >-
    The protocol of ComfyUI 0.3.64, and Sfumato's own routes under /sfumato/. Every route but
    the editor's also answers under /api. A server that has a token answers 401 to any request without it.
servers: [{url: /}, {url: /api}]
security: [{}, {token: []}]

paths:
  /prompt:
    post:
      operationId: submit
      summary: Queue a workflow
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [prompt]
              properties:
                prompt: {type: object, description: "In Sfumato's format, or ComfyUI's API or editor format."}
                client_id: {type: string, maxLength: 200, description: Whose socket hears the job.}
                prompt_id: {type: string, maxLength: 200, description: An id that is known is not run again.}
                number: {type: number, description: The lowest runs first.}
                front: {type: boolean}
                partial_execution_targets: &names {type: array, items: {type: string}}
                strict: {type: boolean, description: Refuse the workflow if it has any problem.}
                extra_data:
                  type: object
                  properties:
                    extra_pnginfo: {type: object, description: Each key becomes a text chunk of saved pictures.}
                    preview_method: {type: string, description: Any but none and default turns on step previews.}
      responses:
        "200":
          description: Queued. Outputs that node_errors affects are skipped.
          content:
            application/json:
              schema:
                type: object
                required: [prompt_id, number, node_errors]
                properties:
                  prompt_id: {type: string}
                  number: {type: number}
                  node_errors: {$ref: "#/components/schemas/NodeErrors"}
        "400": &refused {$ref: "#/components/responses/Refused"}
        "413": {description: The body is over 100 MB.}
        "429": *refused
        "507": *refused
    get:
      operationId: countJobs
      summary: How many jobs are waiting or running
      responses:
        "200":
          description: The count.
          content:
            application/json:
              schema:
                type: object
                required: [exec_info]
                properties:
                  exec_info: {type: object, properties: {queue_remaining: {type: integer}}}
  /queue:
    get:
      operationId: listQueue
      summary: The running and the waiting jobs
      responses:
        "200":
          description: The jobs.
          content:
            application/json:
              schema:
                type: object
                required: [queue_running, queue_pending]
                properties:
                  queue_running: &items {type: array, items: {$ref: "#/components/schemas/QueueItem"}}
                  queue_pending: *items
    post:
      operationId: cancelWaiting
      summary: Cancel waiting jobs
      requestBody: &selection
        content:
          application/json:
            schema: {type: object, properties: {clear: {type: boolean}, delete: *names}}
      responses: &done {"200": {description: Done.}, "400": *refused}
  /interrupt:
    post:
      operationId: interrupt
      summary: Cancel one running job, or with no body all of them
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {prompt_id: {type: string}}}
      responses: *done
  /free:
    post:
      operationId: free
      summary: Unload idle models, and with free_memory empty the cache too
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {unload_models: {type: boolean}, free_memory: {type: boolean}}}
      responses: *done
  /history:
    get:
      operationId: listHistory
      summary: Jobs that have ended, the oldest first
      parameters:
        - {name: max_items, in: query, schema: {type: integer}, description: "Without an offset, the latest."}
        - {name: offset, in: query, schema: {type: integer}}
      responses: &history
        "200":
          description: Entries by job id. A job that is unknown or has not ended has none.
          content:
            application/json:
              schema: {type: object, additionalProperties: {$ref: "#/components/schemas/HistoryEntry"}}
    post:
      operationId: forget
      summary: Forget jobs, and keep their files
      requestBody: *selection
      responses: *done
  /history/{id}:
    get:
      operationId: readHistory
      summary: One job that has ended
      parameters: &id [{name: id, in: path, required: true, schema: {type: string}}]
      responses: *history
  /sfumato/jobs/{id}:
    get:
      operationId: readJob
      summary: A job in any state
      parameters: *id
      responses:
        "200":
          description: The fields after workflow come once the job has ended.
          content:
            application/json:
              schema:
                type: object
                required: [id, state, workflow]
                properties:
                  id: {type: string}
                  state: &states {enum: [waiting, running, succeeded, failed, cancelled]}
                  workflow: {type: object}
                  started: {type: number}
                  finished: {type: number}
                  failure: {type: [object, "null"]}
                  warnings: {type: array, items: {$ref: "#/components/schemas/Warning"}}
                  outputs: {$ref: "#/components/schemas/Outputs"}
                  cached: *names
                  seconds: {type: object, additionalProperties: {type: number}}
        "404": &absent {description: There is none of that name.}
  /sfumato/jobs/{id}/cancel:
    post:
      operationId: cancelJob
      summary: Cancel a waiting or running job
      parameters: *id
      responses: {"200": {description: Done.}, "404": *absent}
  /ws:
    get:
      operationId: listen
      summary: A WebSocket of events
      description: >-
        Text frames are {type, data}, of the types status, execution_start, execution_cached,
        executing, progress, progress_state, executed, execution_success, execution_error,
        execution_interrupted, feature_flags, sfumato_warning and sfumato_timing. Binary frames
        start with a big-endian u32. After 1 come a u32 (1 for JPEG, 2 for PNG) and a picture;
        after 4, a u32 length, that much JSON and a picture.
      parameters: [{name: clientId, in: query, schema: {type: string}}]
      responses: {"101": {description: Connected.}}

  /view:
    get:
      operationId: view
      summary: A saved or uploaded file
      parameters:
        - &filename {name: filename, in: query, required: true, schema: {type: string}}
        - {name: subfolder, in: query, schema: {type: string}}
        - {name: type, in: query, schema: {enum: [output, input, temp], default: output}}
        - {name: preview, in: query, schema: {type: string}, description: "A format and a quality: webp;90 or jpeg;90."}
        - {name: channel, in: query, schema: {enum: [rgba, rgb, a]}}
        - name: max_side
          in: query
          schema: {type: integer, minimum: 1, maximum: 16383}
          description: A larger picture is reduced to fit. The header X-Picture gives the original's width, height and alpha, as JSON.
      responses:
        "200": {description: The file., content: {image/*: {}, application/octet-stream: {}}}
        "304": {description: The client's copy is current.}
        "400": *refused
        "404": *absent
  /upload/image:
    post:
      operationId: uploadImage
      summary: Store a file. Other bytes under a taken name get a number
      requestBody:
        required: true
        content:
          multipart/form-data:
            schema: {$ref: "#/components/schemas/Upload"}
      responses: &stored
        "200":
          description: Where it is.
          content:
            application/json:
              schema:
                type: object
                required: [name, subfolder, type]
                properties: {name: {type: string}, subfolder: {type: string}, type: {type: string}}
        "400": *refused
        "507": {description: The disk is full.}
  /upload/mask:
    post:
      operationId: uploadMask
      summary: Store a copy of a picture, with the alpha of the uploaded one
      requestBody:
        required: true
        content:
          multipart/form-data:
            schema:
              $ref: "#/components/schemas/Upload"
              required: [original_ref]
              properties:
                original_ref: {type: string, description: "JSON with the picture's filename, subfolder and type."}
                ink: {type: string, format: binary, description: A picture with alpha to lay over the colours.}
      responses: *stored

  /sfumato/check:
    post:
      operationId: check
      summary: Validate a workflow, and queue nothing
      parameters: [{name: target, in: query, schema: *names, description: Nodes to check in place of the outputs.}]
      requestBody: &workflow
        required: true
        description: A workflow in any readable format, or a picture that carries one.
        content: {application/json: {}, image/png: {}, image/webp: {}}
      responses:
        "200":
          description: Its problems, and which nodes would run.
          content:
            application/json:
              schema:
                type: object
                required: [problems, run, cached]
                properties:
                  problems: &problems {type: array, items: {$ref: "#/components/schemas/Problem"}}
                  run: *names
                  cached: *names
  /sfumato/convert:
    post:
      operationId: convert
      summary: A workflow in Sfumato's format
      parameters: [{name: notes, in: query, schema: {type: string}, description: "If given, answers {workflow, warnings}."}]
      requestBody: *workflow
      responses:
        "200": &object {description: An object., content: {application/json: {schema: {type: object}}}}
        "400": *refused
  /sfumato/nodes:
    get:
      operationId: listNodes
      summary: Each node type's inputs, outputs, bounds, choices and help
      responses: {"200": *object}
  /sfumato/schema:
    get:
      operationId: readSchema
      summary: A JSON Schema for workflows of this server's nodes
      responses: {"200": *object}
  /sfumato/plugins:
    get:
      operationId: listPlugins
      summary: What became of each plugin. Asking also loads new and edited ones
      responses:
        "200":
          description: The plugins.
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [name, state, error, warnings, nodes]
                  properties:
                    name: {type: string}
                    state: {enum: [loading, loaded, failed, skipped]}
                    error: &optional {type: [string, "null"]}
                    warnings: *names
                    nodes: *names
  /object_info:
    get:
      operationId: listClasses
      summary: Node types in ComfyUI's shape, under its names and ours
      responses: &classes
        "200":
          description: Classes by name.
          content:
            application/json:
              schema: {type: object, additionalProperties: {$ref: "#/components/schemas/NodeClass"}}
  /object_info/{name}:
    get:
      operationId: readClass
      summary: One node type in ComfyUI's shape
      parameters: [{name: name, in: path, required: true, schema: {type: string}}]
      responses: *classes
  /models:
    get:
      operationId: listModelKinds
      summary: The kinds of model folder
      responses:
        "200": &listing {description: Names., content: {application/json: {schema: *names}}}
  /models/{kind}:
    get:
      operationId: listModels
      summary: The files of one kind
      parameters: [&kind {name: kind, in: path, required: true, schema: {type: string}}]
      responses: {"200": *listing, "404": *absent}
  /embeddings:
    get:
      operationId: listEmbeddings
      summary: Embeddings, without their endings
      responses: {"200": *listing}
  /view_metadata/{kind}:
    get:
      operationId: readModelMetadata
      summary: The metadata in a safetensors file
      parameters: [*kind, *filename]
      responses: {"200": *object, "404": *absent}
  /userdata:
    get:
      operationId: listComfyWorkflows
      summary: The workflows that ComfyUI's editor saved in the base directory
      parameters:
        - {name: dir, in: query, required: true, schema: {type: string}, description: "workflows, or a folder in it."}
        - {name: recurse, in: query, schema: {type: boolean}}
        - {name: split, in: query, schema: {type: boolean}}
        - {name: full_info, in: query, schema: {type: boolean}}
      responses:
        "200": {description: The files., content: {application/json: {schema: {type: array}}}}
        "400": {description: No folder is named.}
        "404": *absent
  /userdata/{file}:
    get:
      operationId: readComfyWorkflow
      summary: One of those workflows, such as workflows%2Fcat.json
      parameters: [{name: file, in: path, required: true, schema: {type: string}}]
      responses: {"200": *object, "404": *absent}

  /system_stats:
    get:
      operationId: readSystem
      summary: Versions, memory and devices
      responses:
        "200":
          description: The machine.
          content:
            application/json:
              schema:
                type: object
                required: [system, devices]
                properties: {system: {type: object}, devices: {type: array, items: {type: object}}}
  /health:
    get:
      operationId: readHealth
      summary: Whether jobs can be stored and run
      responses: {"200": *object, "503": *object}
  /metrics:
    get:
      operationId: readMetrics
      summary: Metrics for Prometheus
      responses: {"200": {description: The metrics., content: {text/plain: {}}}}
  /features:
    get: {operationId: readFeatures, summary: The flags that the socket accepts, responses: {"200": *object}}
  /extensions:
    get: {operationId: listExtensions, summary: "Packs' editor scripts: always none", responses: {"200": *listing}}
  /users:
    get: {operationId: readUsers, summary: Says that there is one user, responses: {"200": *object}}
  /settings:
    get: {operationId: readSettings, summary: "Settings of ComfyUI's editor: always none", responses: {"200": *object}}
  /openapi.json:
    get: {operationId: readOpenApi, summary: This document, responses: {"200": *object}}

  /sfumato/login:
    post:
      operationId: signIn
      summary: Trade the token for a cookie, on a server that has one
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema: {type: object, required: [token], properties: {token: {type: string}}}
      responses:
        "303": {description: Signed in.}
        "401": {description: The token is wrong.}
        "404": {description: The server has no token.}

  # The editor's routes.
  /:
    get:
      operationId: readPage
      summary: The editor
      servers: &root [{url: /}]
      responses: {"200": {description: The page., content: {text/html: {}}}}
  /assets/{name}:
    get:
      operationId: readAsset
      summary: A script, style or font of the editor
      servers: *root
      parameters: [&name {name: name, in: path, required: true, schema: {type: string}}]
      responses: {"200": {description: The file.}, "404": *absent}
  /sfumato/examples:
    get:
      operationId: listExamples
      summary: The example workflows, those that lack no file first
      servers: *root
      responses:
        "200":
          description: The examples.
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [name, workflow, missing]
                  properties:
                    name: {type: string}
                    workflow: {type: object}
                    missing:
                      type: array
                      items:
                        type: object
                        properties: {name: {type: string}, folder: {type: string}, command: *optional}
  /sfumato/examples/first:
    get:
      operationId: readFirstExample
      summary: The workflow that the editor opens on
      servers: *root
      responses: {"200": *object}
  /sfumato/library:
    get:
      operationId: listWorkflows
      summary: The workflows saved on the server, the latest first
      servers: *root
      responses:
        "200":
          description: Their names, without .json.
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [name, shelf, modified]
                  properties:
                    name: {type: string}
                    shelf: &shelves {enum: [saved, comfy]}
                    modified: {type: number, description: In milliseconds since 1970.}
  /sfumato/library/{shelf}/{name}:
    get:
      operationId: readWorkflow
      summary: A saved workflow, with its version as the ETag
      servers: *root
      parameters: [{name: shelf, in: path, required: true, schema: *shelves}, *name]
      responses: {"200": *object, "400": *refused, "404": *absent}
    put:
      operationId: saveWorkflow
      summary: Save a workflow. ComfyUI's shelf is never written
      servers: *root
      parameters:
        - {name: shelf, in: path, required: true, schema: {enum: [saved]}}
        - *name
        - {name: If-Match, in: header, schema: {type: string}, description: "The version to replace, or *."}
      requestBody: {required: true, content: {application/json: {}}}
      responses:
        "200": {description: Saved. The ETag is its version.}
        "400": *refused
        "412": {description: Another version is saved under this name.}
  /sfumato/runs:
    get:
      operationId: listRuns
      summary: The running jobs, the next 100 and the last 100 to end, the latest first
      servers: *root
      responses:
        "200":
          description: The jobs in brief.
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [id, state, title, seconds, failure, pictures]
                  properties:
                    id: {type: string}
                    state: *states
                    title: *optional
                    seconds: {type: [number, "null"]}
                    failure: *optional
                    pictures: {type: array, items: {type: object}, description: As /view takes them.}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  responses:
    Refused:
      description: The request cannot be served, and why.
      content:
        application/json:
          schema:
            type: object
            required: [error, node_errors, problems]
            properties:
              error: {$ref: "#/components/schemas/Error"}
              node_errors: {$ref: "#/components/schemas/NodeErrors"}
              problems: *problems
  schemas:
    Problem:
      type: object
      required: [code, message]
      properties: {code: {type: string}, message: {type: string}, node: *optional, node_type: *optional, input: *optional}
    Warning:
      type: object
      properties: {node: {type: string}, message: {type: string}}
    Error:
      type: object
      required: [type, message, details, extra_info]
      properties: {type: {type: string}, message: {type: string}, details: {type: string}, extra_info: {type: object}}
    NodeErrors:
      type: object
      additionalProperties:
        type: object
        required: [errors, dependent_outputs, class_type]
        properties:
          errors: {type: array, items: {$ref: "#/components/schemas/Error"}}
          dependent_outputs: *names
          class_type: *optional
    QueueItem:
      description: The number, the id, the workflow, extra_data and the output nodes.
      type: array
      prefixItems: [{type: number}, {type: string}, {type: object}, {type: object}, *names]
    Outputs:
      description: By node, then by kind. Each of "images" is the filename, subfolder and type for /view.
      type: object
      additionalProperties: {type: object, additionalProperties: {type: array}}
    HistoryEntry:
      type: object
      required: [prompt, outputs, status, meta]
      properties:
        prompt: {$ref: "#/components/schemas/QueueItem"}
        outputs: {$ref: "#/components/schemas/Outputs"}
        status:
          type: object
          properties:
            status_str: {enum: [success, error]}
            completed: {type: boolean}
            messages: {type: array, items: {type: array, prefixItems: [{type: string}, {type: object}]}}
        meta: {type: object}
        warnings: {type: array, items: {$ref: "#/components/schemas/Warning"}}
    NodeClass:
      type: object
      required: [input, input_order, output, output_is_list, output_name, name, output_node]
      properties:
        input:
          description: Under required and optional, each input is its type or choices, then its options.
          type: object
          additionalProperties: {type: object, additionalProperties: {type: array}}
        input_order: {type: object, additionalProperties: *names}
        output: *names
        output_is_list: {type: array, items: {type: boolean}}
        output_name: *names
        name: {type: string}
        display_name: {type: string}
        description: {type: string}
        category: {type: string}
        python_module: {type: string}
        output_node: {type: boolean}
    Upload:
      type: object
      required: [image]
      properties:
        image: {type: string, contentMediaType: application/octet-stream}
        subfolder: {type: string}
        type: {enum: [input, output, temp], default: input}
        overwrite: {enum: ["true", "1", "false"]}
